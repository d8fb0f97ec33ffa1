#include "assay/harness/run/timing_worker.h"

#include <cmath>

#include "assay/harness/run/errand.h"
#include "assay/harness/run/metrics.h"
#include "assay/results/statistics/summary.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

Request open_request(const Runner& runner, const Cell& cell, const Evaluation& evaluation) {
  Request open{.request = "open", .stage = "timing", .settings = cell.worker_settings()};
  if (!cell.has_model()) return open;
  const Inputs& inputs = runner.instrument().inputs(cell);
  open.files = {{"program", evaluation.program}};
  open.tokens = inputs.timing;
  open.depth = cell.workload().depth;
  open.generate = cell.workload().generate;
  if (cell.is_timed_by_llama_main()) {
    open.settings["llama_main"] = cell.setting("llama_main");
    open.settings["prompt"] = inputs.prompt_text;
    if (!inputs.tokenizer.empty()) open.files["tokenizer"] = inputs.tokenizer;
  }
  return open;
}

Connection start(const Runner& runner, const Cell& cell, const Evaluation& evaluation,
                 std::shared_ptr<Process> started) {
  const Errand errand =
      errand_on(runner.device(), runner.build(), cell, open_request(runner, cell, evaluation));
  if (!runner.is_emulated(evaluation)) runner.device().thermostat().wait_until_cool();
  return {errand.launch, errand.open, std::move(started)};
}

}  // namespace

TimingWorker::TimingWorker(const Runner& runner, const Cell& cell, const Evaluation& evaluation,
                           std::shared_ptr<Process> started)
    : device_(runner.device()),
      opening_(device_.take_turn(MachineLock::For::timing)),
      connection_(start(runner, cell, evaluation, std::move(started))),
      sustain_seconds_(cell.number("sustain")),
      emulated_(runner.is_emulated(evaluation) || !opened().emulator.empty()),
      per_launch_(opened().metrics) {
  if (sliceable()) {
    const double before = report().seconds;
    if (sample()) per_launch_[warmup_metric] = 1000 * (report().seconds - before);
  }
  connection_.stop();
  opening_.reset();
}

std::optional<Numbers> TimingWorker::slice() {
  const DeviceTurn turn = device_.take_turn(MachineLock::For::timing);
  if (!emulated_) device_.thermostat().wait_until_cool();
  std::optional<Numbers> metrics = sample();
  const std::optional<Climate> climate = emulated_ ? std::nullopt : device_.thermostat().judge_sample();
  connection_.stop();
  spoiled_ = climate && climate->repeated;
  if (climate) climates_.push_back(*climate);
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

void TimingWorker::sustain() {
  if (sustain_seconds_ == 0) return;
  const DeviceTurn turn = device_.take_turn(MachineLock::For::timing);
  if (!emulated_) device_.thermostat().wait_until_cool();
  std::vector<double> settled;
  for (const Stopwatch running; running.seconds() < sustain_seconds_;) {
    const std::optional<Numbers> metrics = sample();
    if (!metrics || !metrics->contains("decode_tok_s")) return;
    if (running.seconds() >= sustain_seconds_ * 2.0 / 3) settled.push_back(metrics->at("decode_tok_s"));
  }
  if (!settled.empty()) per_launch_["sustained_tok_s"] = median_of(settled);
  if (std::optional<Climate> climate = device_.thermostat().observe()) {
    climate->sustained = true;
    climates_.push_back(*climate);
  }
  connection_.stop();
}

Numbers TimingWorker::profile() {
  const DeviceTurn turn = device_.take_turn(MachineLock::For::timing);
  const std::optional<Reply> reply = connection_.request_optional({.request = "measure", .what = "profile"});
  connection_.stop();
  return reply ? reply->profile : Numbers{};
}

Numbers TimingWorker::close() {
  const DeviceTurn turn = device_.take_turn(MachineLock::For::work);
  const MemoryPeaks& memory = connection_.close().memory;
  if (report().ok() && !reports_memory_) {
    per_launch_.emplace("run_peak_bytes", memory.total);
    per_launch_.emplace("run_anon_bytes", memory.anonymous);
  }
  return per_launch_;
}

Metric TimingWorker::metric(const std::string& name) const { return declared_metric(name, opened()); }

}  // namespace assay
