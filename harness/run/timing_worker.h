#pragma once

#include <optional>
#include <string>

#include "assay/harness/run/runner.h"
#include "assay/harness/supervision/machine_lock.h"

namespace assay {

/// One launch of a cell's timing stage. It is stopped between calls, so that several can stay alive and take
/// turns. Each call holds the MachineLock for timing.
class TimingWorker {
 public:
  /// Starts the worker on the program of an evaluation that completed(), and warms it up with one slice.
  /// Whether that worked is in report().
  TimingWorker(const Runner& runner, const Cell& cell, const Evaluation& evaluation);

  /// False for a worker that gives one slice a launch.
  bool sliceable() const { return !connection_.opened().one_sample; }

  /// Wakes the worker and takes one sample, or gives nothing if it has failed. A model's cell gives
  /// prefill_tok_s and decode_tok_s.
  std::optional<Numbers> slice();

  /// Seconds by operation, such as "decode/attention", over one slice; empty if the worker cannot say.
  Numbers profile();

  /// Ends the worker, and gives the metrics that have one value a launch: what it reported on opening
  /// (load_ms and ttft_ms), warmup_ms, and unless its slices had them, run_peak_bytes and run_anon_bytes.
  Numbers close();

  const StageReport& report() const { return connection_.report(); }
  const Settings& resolved() const { return connection_.opened().settings; }

  /// The declaration of a metric that this worker gave.
  Metric metric(const std::string& name) const;

 private:
  std::optional<Numbers> sample();

  std::optional<MachineLock> opening_;  ///< Held while `connection_` is being made.
  Connection connection_;
  Numbers per_launch_;
  bool reports_memory_ = false;
};

}  // namespace assay
