#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/harness/run/runner.h"

namespace assay {

/// One launch of a cell's timing stage. It is stopped between calls, so that several can stay alive and take
/// turns. Each call holds the device's turn for timing; on a remote device, the caller holds one throughout.
class TimingWorker {
 public:
  /// Starts the worker on the program of an evaluation that completed(), and warms it up with one slice.
  /// Whether that worked is in report(). `started` is as a Connection takes it.
  TimingWorker(const Runner& runner, const Cell& cell, const Evaluation& evaluation,
               std::shared_ptr<Process> started = nullptr);

  /// False for a worker that gives one slice a launch.
  bool sliceable() const { return !opened().one_sample; }

  /// Wakes the worker and takes one sample, or gives nothing if it has failed. A model's cell gives
  /// prefill_tok_s and decode_tok_s.
  std::optional<Numbers> slice();

  /// Whether the device was throttled during the last slice, which must then be left out.
  bool spoiled() const { return spoiled_; }

  /// For a sustained workload, takes slices without rest for that long. close() then gives sustained_tok_s.
  void sustain();

  /// Seconds by operation, such as "decode/attention", over one slice; empty if the worker cannot say.
  Numbers profile();

  /// Ends the worker, and gives the metrics that have one value a launch: what it reported on opening
  /// (load_ms and ttft_ms), warmup_ms, and unless its slices had them, run_peak_bytes and run_anon_bytes.
  Numbers close();

  const StageReport& report() const { return connection_.report(); }
  const Reply& opened() const { return connection_.opened(); }
  const std::vector<Climate>& climates() const { return climates_; }

  /// The declaration of a metric that this worker gave.
  Metric metric(const std::string& name) const;

 private:
  std::optional<Numbers> sample();

  Device& device_;
  DeviceTurn opening_;  ///< Held while `connection_` is being made.
  Connection connection_;
  int sustain_seconds_;
  bool emulated_;
  Numbers per_launch_;
  std::vector<Climate> climates_;
  bool spoiled_ = false;
  bool reports_memory_ = false;
};

}  // namespace assay
