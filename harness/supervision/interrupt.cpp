#include "assay/harness/supervision/interrupt.h"

namespace assay {
namespace {

volatile std::sig_atomic_t interrupted = 0;

}  // namespace

InterruptScope::InterruptScope() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { interrupted = 1; };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGINT, &action, &old_interrupt_);
  sigaction(SIGTERM, &action, &old_terminate_);
}

InterruptScope::~InterruptScope() {
  sigaction(SIGINT, &old_interrupt_, nullptr);
  sigaction(SIGTERM, &old_terminate_, nullptr);
  interrupted = 0;
}

void throw_if_interrupted() {
  if (interrupted != 0) throw Interrupted();
}

}  // namespace assay
