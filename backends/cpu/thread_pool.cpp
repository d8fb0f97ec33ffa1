#include "assay/backends/cpu/thread_pool.h"

#include <cerrno>
#include <chrono>
#include <new>
#include <system_error>
#include <utility>

#include "assay/runtime/error.h"
#include "assay/runtime/platform/cpu.h"

namespace assay {
namespace {

// Long enough to span the sampling between two decode steps; waking a sleeper costs about 50 us.
constexpr std::chrono::microseconds awake_time{1000};

/// Spins until `ready`, or for a few microseconds; then offers the core to any thread that is waiting for it.
template <class Ready>
bool spin_until(Ready ready) {
  for (int spin = 0; spin < 256; ++spin) {
    if (ready()) return true;
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

bool ThreadPool::Share::empty() const {
  const std::uint64_t range = tasks;
  return static_cast<std::uint32_t>(range) == range >> 32;
}

std::pair<int, int> ThreadPool::Share::claim(bool from_end) {
  for (std::uint64_t range = tasks.load(std::memory_order_relaxed);;) {
    const auto first = static_cast<int>(range);
    const auto end = static_cast<int>(range >> 32);
    const int count = (end - first + 2) / 3;
    if (count == 0) return {};
    const std::uint64_t rest = from_end ? range - (static_cast<std::uint64_t>(count) << 32) : range + count;
    if (tasks.compare_exchange_weak(range, rest, std::memory_order_acquire)) {
      return from_end ? std::pair(end - count, end) : std::pair(first, first + count);
    }
  }
}

ThreadPool::ThreadPool(int threads) {
  if (threads < 0 || threads > most_threads) {
    throw InputError("the thread count must be from 1 to {}, not {}", most_threads, threads);
  }
  if (threads == 0) threads = default_threads();
  shares_ = std::vector<Share>(threads);
  workers_.reserve(threads);
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    // Under a memory cap, this is how a thread's stack is refused.
    if (error.code().value() == EAGAIN) throw std::bad_alloc();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++alarm_;
  alarm_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int tasks, const void* body, Call call) {
  body_ = body;
  call_ = call;
  finished_.store(0, std::memory_order_relaxed);
  const std::uint64_t threads = shares_.size();
  const auto start = [&](std::uint64_t thread) { return (thread * tasks + threads - 1) / threads; };
  for (std::uint64_t thread = threads; thread-- > 0;)
    shares_[thread].tasks = start(thread) | start(thread + 1) << 32;
  if (sleepers_ > 0) {
    ++alarm_;
    alarm_.notify_all();
  }
  work(0);
  while (!spin_until([&] { return finished_.load(std::memory_order_acquire) == tasks; })) {
  }
  if (failure_) {
    failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

// The loop's description is read only after a claim, and cannot change until that task is reported finished.
void ThreadPool::work(int thread) {
  int done = 0;
  for (std::size_t i = 0; i < shares_.size(); ++i) {
    Share& share = shares_[(thread + i) % shares_.size()];
    for (auto claimed = share.claim(i > 0); claimed.first < claimed.second; claimed = share.claim(i > 0)) {
      for (int task = claimed.first; task < claimed.second; ++task, ++done) attempt(task, thread);
    }
  }
  if (done > 0) finished_.fetch_add(done, std::memory_order_release);
}

void ThreadPool::attempt(int task, int thread) {
  try {
    if (!failed_.load(std::memory_order_relaxed)) call_(body_, task, thread);
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

void ThreadPool::serve(int thread) {
  using Clock = std::chrono::steady_clock;
  const auto wanted = [&] { return !shares_[thread].empty() || stopping_; };
  while (!stopping_) {
    work(thread);
    if (spin_until(wanted)) continue;
    const auto bedtime = Clock::now() + awake_time;
    while (!spin_until(wanted) && Clock::now() < bedtime) {
    }
    const std::uint32_t alarm = alarm_;
    ++sleepers_;
    if (!wanted()) alarm_.wait(alarm);
    --sleepers_;
  }
}

}  // namespace assay
