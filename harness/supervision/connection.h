#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "assay/harness/protocol/messages.h"
#include "assay/harness/supervision/launch.h"
#include "assay/harness/supervision/memory_watch.h"
#include "assay/results/record.h"

namespace assay {

class Process;

/// How one worker process fared.
struct StageReport {
  std::string stage;
  CellStatus status = CellStatus::ok;
  std::string message;
  bool nonsense = false;  ///< It crashed by breaking the protocol, which says nothing about what it measures.
  double seconds = 0;
  MemoryPeaks memory;
  std::vector<TracePoint> trace;
  std::string log;  ///< The end of its standard error.

  bool ok() const { return status == CellStatus::ok; }
};

/// A conversation with one worker process, under its limits. The process and its children end with this
/// object, or with the harness, however that ends. With a worker on another machine, any method throws
/// DeviceFault when that machine or the link is to blame.
class Connection {
 public:
  /// Starts the worker, greets it and sends `open`. Whether that worked is in report(). `started` may be
  /// a process of the same launch that has been told nothing yet.
  Connection(const Launch& launch, const Request& open, std::shared_ptr<Process> started = nullptr);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() = default;

  /// The reply to `open`; empty if there was none.
  const Reply& opened() const { return opened_; }

  /// The reply, or nothing if the worker has failed or skipped the cell, now or earlier. Throws
  /// std::runtime_error when the worker blames the machine, as for a full disk.
  std::optional<Reply> request(const Request& request);

  /// The same for a request that a worker need not support: a refusal gives an empty reply and fails nothing.
  std::optional<Reply> request_optional(const Request& request);

  /// Ends the worker for a reply that parsed but makes no sense.
  void reject(const std::string& reason);

  /// Freezes the worker and its children, so that their threads cannot spin. A request resumes them.
  void stop();

  /// Ends the conversation and returns the final report.
  const StageReport& close();

  /// The report so far.
  const StageReport& report() const { return report_; }

 private:
  std::optional<Reply> exchange(const Request& request);
  void end_as_process_did();
  void update_report();
  void end(CellStatus status, const std::string& message);

  std::shared_ptr<Process> process_;  ///< Null once the conversation has ended.
  std::uint64_t memory_cap_;
  bool remote_;
  Reply opened_;
  StageReport report_;
};

}  // namespace assay
