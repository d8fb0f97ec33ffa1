#include "assay/harness/supervision/interrupt.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

std::atomic<bool> interrupted = false;
thread_local int shields = 0;

}  // namespace

InterruptScope::InterruptScope() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGINT, &action, &old_interrupt_);
  sigaction(SIGTERM, &action, &old_terminate_);
}

InterruptScope::~InterruptScope() {
  sigaction(SIGINT, &old_interrupt_, nullptr);
  sigaction(SIGTERM, &old_terminate_, nullptr);
  interrupted = false;
}

Uninterrupted::Uninterrupted() { ++shields; }
Uninterrupted::~Uninterrupted() { --shields; }

void throw_if_interrupted() {
  if (interrupted && shields == 0) throw Interrupted();
}

void pause_for(double seconds) {
  for (const Stopwatch paused; paused.seconds() < seconds; throw_if_interrupted())
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(0.05, seconds - paused.seconds())));
}

}  // namespace assay
