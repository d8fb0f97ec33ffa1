#include "assay/harness/run/timing_worker.h"

#include <cmath>

#include "assay/harness/run/metrics.h"

namespace assay {
namespace {

Request open_request(const Runner& runner, const Cell& cell, const Evaluation& evaluation) {
  Request open{.request = "open", .stage = "timing", .settings = cell.worker_settings()};
  if (cell.has_model()) {
    open.files = {{"program", evaluation.program}};
    open.tokens = runner.instrument().inputs(cell).timing;
    open.depth = cell.workload().depth;
    open.generate = cell.workload().generate;
  }
  return open;
}

}  // namespace

TimingWorker::TimingWorker(const Runner& runner, const Cell& cell, const Evaluation& evaluation)
    : opening_(std::in_place, MachineLock::For::timing),
      connection_(runner.build().launch(cell), open_request(runner, cell, evaluation)),
      per_launch_(connection_.opened().metrics) {
  if (sliceable()) {
    const double before = report().seconds;
    if (sample()) per_launch_[warmup_metric] = 1000 * (report().seconds - before);
  }
  connection_.stop();
  opening_.reset();
}

std::optional<Numbers> TimingWorker::slice() {
  const MachineLock lock(MachineLock::For::timing);
  std::optional<Numbers> metrics = sample();
  connection_.stop();
  return metrics;
}

std::optional<Numbers> TimingWorker::sample() {
  std::optional<Reply> reply = connection_.request({.request = "measure", .what = "sample"});
  if (!reply) return std::nullopt;
  if (reply->metrics.empty()) connection_.reject("the worker's sample has no metrics");
  for (const auto& [name, value] : reply->metrics) {
    if (!std::isfinite(value)) connection_.reject("the worker's " + name + " is not a finite number");
  }
  if (!report().ok()) return std::nullopt;
  reports_memory_ = reply->metrics.contains("run_peak_bytes");
  return std::move(reply->metrics);
}

Numbers TimingWorker::profile() {
  const MachineLock lock(MachineLock::For::timing);
  const std::optional<Reply> reply = connection_.request_optional({.request = "measure", .what = "profile"});
  connection_.stop();
  return reply ? reply->profile : Numbers{};
}

Numbers TimingWorker::close() {
  const MachineLock lock(MachineLock::For::work);
  const MemoryPeaks& memory = connection_.close().memory;
  if (report().ok() && !reports_memory_) {
    per_launch_.emplace("run_peak_bytes", memory.total);
    per_launch_.emplace("run_anon_bytes", memory.anonymous);
  }
  return per_launch_;
}

Metric TimingWorker::metric(const std::string& name) const {
  return declared_metric(name, connection_.opened());
}

}  // namespace assay
