#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "assay/harness/supervision/child.h"
#include "assay/harness/supervision/memory_watch.h"
#include "assay/runtime/stopwatch.h"

namespace assay {

struct ProcessEnd {
  CellStatus status = CellStatus::ok;  ///< ok only for exit status 0.
  std::string message;                 ///< Such as "exited with status 2".
};

/// A child under its limits. There is no thread: the watchdog runs whenever the harness waits for the child,
/// and between waits the child is idle or stopped.
///
/// A launch with a far end is supervised in the same way, and any method may then throw DeviceFault.
class Process {
 public:
  explicit Process(const Launch& launch);

  /// For one that was started ahead of need: its time counts from now, with this long for each request.
  void restart_clock(double limit_seconds);

  /// Sends a line and waits for one. Gives nothing if the process ended, or had to be ended.
  std::optional<std::string> exchange(const std::string& line);

  /// Waits for a line without sending one.
  std::optional<std::string> next_line();

  /// Waits until the process has taken the bytes, or has ended.
  void send(std::string_view bytes);

  /// Sends `last`, closes the input, waits for the process to end, and returns the output not yet taken.
  std::string finish(const std::string& last = "");

  /// Freezes the process and its children, until the next exchange() or finish().
  void stop();

  /// The watchdog takes a core for a moment each time it looks, so a timing wants it to look less often.
  void watch_every(std::chrono::milliseconds interval) { interval_ = interval; }

  /// Nothing while it runs.
  const std::optional<ProcessEnd>& ending() const { return ending_; }
  /// What it has printed since the last line was taken.
  const std::string& unread() const { return output_; }
  /// The end of its standard error.
  const std::string& log() const { return log_; }
  const MemoryWatch& memory() const { return memory_; }
  double seconds() const { return stopwatch_.seconds(); }

 private:
  void wait_until(const std::function<bool()>& done);
  void transfer(std::chrono::microseconds timeout);
  void send_some();
  void receive();
  void watch(double deadline);
  void read_memory();
  void signal(int number);
  void kill(CellStatus status, const std::string& message);
  ProcessEnd classify(const Termination& termination) const;

  Limits limits_;
  std::uint64_t oom_kills_before_ = kernel_oom_kills();
  Stopwatch stopwatch_;
  Child child_;
  std::unique_ptr<FarEnd> far_end_;  ///< Null for a local process.
  Stopwatch since_reading_;
  std::chrono::milliseconds interval_{5};
  bool stopped_ = false;
  bool closing_ = false;
  std::string unsent_;
  std::string output_;
  std::string log_;
  MemoryWatch memory_;
  std::optional<ProcessEnd> ending_;
};

}  // namespace assay
