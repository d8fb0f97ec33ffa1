#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

namespace assay {

/// Runs loops of small tasks. Each thread works through a consecutive share, which keeps its reads of memory
/// unbroken, then takes from the ends of the others'. A loop ends when its tasks do, so a slow core does
/// fewer, and a thread that has lost its core holds up only what it has claimed.
class ThreadPool {
 public:
  static constexpr int most_threads = 1024;

  /// The caller counts as one of the threads. 0 means default_threads().
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  /// Calls body(task, thread) for each task below `tasks`, where `thread` is below threads(). Rethrows the
  /// first exception, and then skips the tasks not yet begun. One loop at a time.
  template <class Body>
  void for_each(int tasks, const Body& body) {
    if (tasks == 1 || workers_.empty()) {
      for (int task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    run(tasks, &body,
        [](const void* erased, int task, int thread) { (*static_cast<const Body*>(erased))(task, thread); });
  }

 private:
  using Call = void (*)(const void* body, int task, int thread);

  /// The unclaimed tasks of one thread: the first in the low half, and the end in the high half.
  struct alignas(64) Share {
    std::atomic<std::uint64_t> tasks = 0;

    bool empty() const;
    /// Takes a third of what is left, as [first, end). Each claim waits for the core's pending writes, so one
    /// for each task would cost a decode step a tenth of its time.
    std::pair<int, int> claim(bool from_end);
  };

  void run(int tasks, const void* body, Call call);
  void work(int thread);
  void attempt(int task, int thread);
  void serve(int thread);
  void stop();

  std::vector<Share> shares_;
  const void* body_ = nullptr;
  Call call_ = nullptr;

  alignas(64) std::atomic<int> finished_ = 0;

  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<std::uint32_t> alarm_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

}  // namespace assay
