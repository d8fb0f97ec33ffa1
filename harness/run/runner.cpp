#include "assay/harness/run/runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "assay/backends/coreml/package_folder.h"
#include "assay/harness/cache.h"
#include "assay/harness/peers/peers.h"
#include "assay/harness/run/diagnosis.h"
#include "assay/harness/run/errand.h"
#include "assay/harness/run/expectations.h"
#include "assay/harness/run/metrics.h"
#include "assay/harness/run/scoring.h"
#include "assay/harness/run/timing_worker.h"
#include "assay/harness/supervision/machine_lock.h"
#include "assay/harness/supervision/process.h"
#include "assay/results/statistics/summary.h"
#include "assay/runtime/hash.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

/// How time and memory are measured. Changing that must change this, so that old values are not compared with
/// new.
constexpr const char* method = "warm slices, VmHWM";

fs::path calibration_file(const ScratchFolder& folder) { return folder.path() / "calibration"; }

/// One export at a time, however many devices wait, so that the host's memory and export_ms do not depend on
/// them.
std::mutex exporting;

void append_once(std::string& list, const std::string& item) {
  if (list.find(item) == std::string::npos) list += (list.empty() ? "" : ", ") + item;
}

bool all_finite(const std::vector<std::vector<double>>& rows) {
  return std::ranges::all_of(rows, [](const std::vector<double>& row) {
    return std::ranges::all_of(row, [](double value) { return std::isfinite(value); });
  });
}

void add_samples(const Numbers& values, const TimingWorker& worker, std::vector<Measurement>& measurements) {
  for (const auto& [name, value] : values) {
    auto found =
        std::ranges::find(measurements, name, [](const Measurement& known) { return known.metric.name; });
    if (found == measurements.end()) found = measurements.insert(found, {worker.metric(name)});
    found->samples.push_back(value);
    found->value = median_of(found->samples);
  }
}

/// In place of an export. The evaluation owns only a link, so nothing done to it can cost the user's file.
Evaluation adopt_program(const fs::path& program, Evaluation evaluation) {
  evaluation.folder = std::make_shared<ScratchFolder>();
  evaluation.program = evaluation.folder->path() / "program";
  fs::create_symlink(fs::absolute(program), evaluation.program);
  const std::uint64_t bytes =
      fs::is_directory(program) ? PackageFolder::size_of(program) : InputFile(program).size();
  evaluation.record.measurements.push_back({metric_named("file_bytes"), static_cast<double>(bytes)});
  return evaluation;
}

}  // namespace

bool Evaluation::completed() const {
  return record.status == CellStatus::ok || record.status == CellStatus::failed_expectation;
}

void Evaluation::add(const StageReport& report) {
  double began = 0;
  for (const StageRecord& stage : record.stages) began += stage.seconds;
  for (TracePoint point : report.trace) {
    point.seconds += began;
    record.trace.push_back(point);
  }
  record.stages.push_back({report.stage, report.seconds, report.memory.total});
  diagnosis.memory[report.stage] = report.memory;
  if (!report.log.empty()) {
    record.log += fmt::format("[{}]\n{}{}", report.stage, report.log, report.log.ends_with('\n') ? "" : "\n");
  }
  if (report.ok()) return;
  record.status = report.status;
  record.stage = report.stage;
  record.message = report.message;
  nonsense = report.nonsense;
}

void Evaluation::note(const Reply& reply) {
  append_once(record.conditions.emulator, reply.emulator);
  if (!reply.accelerator.empty()) append_once(record.conditions.method, "on " + reply.accelerator);
  for (const auto& [key, value] : reply.settings) {
    diagnosis.resolved[key] = value;
    if (key == "threads") record.conditions.threads = std::atoi(value.c_str());
  }
}

void Evaluation::note(const std::vector<Climate>& climates) {
  for (const Climate& climate : climates) {
    diagnosis.climates.push_back(climate);
    if (climate.throttled && !climate.repeated && !climate.sustained)
      append_once(record.conditions.method, "throttled");
  }
}

Runner::Runner(Instrument& instrument, WorkerBuild build)
    : instrument_(instrument), build_(std::move(build)) {}

Runner Runner::on(std::shared_ptr<Device> device) const {
  Runner other = *this;
  other.device_ = std::move(device);
  return other;
}

Runner Runner::with(WorkerBuild build) const {
  Runner other(instrument_, std::move(build));
  other.device_ = device_;
  return other;
}

bool Runner::is_emulated(const Evaluation& evaluation) const {
  return !evaluation.record.conditions.emulator.empty() || !device_->emulator().empty();
}

void Runner::describe_device(const Cell& cell, Evaluation& evaluation) const {
  evaluation.diagnosis.device = device_->spec().address;
  if (!evaluation.completed() || (!cell.is_scored() && !cell.is_timed())) return;
  Conditions& conditions = evaluation.record.conditions;
  const DeviceFacts& facts = device_->facts();
  if (device_->spec().is_remote()) conditions.os = facts.os;
  append_once(conditions.emulator, device_->emulator());

  std::vector<int>& cores = evaluation.diagnosis.cores = device_->pinned_cores(cell.number("threads"));
  if (!cores.empty()) return append_once(conditions.method, fmt::format("cores {}", fmt::join(cores, " ")));
  for (const Core& core : facts.topology.cores) cores.push_back(core.id);
}

const Runner::SharedCalibration& Runner::calibration(const Cell& cell) {
  const Inputs& inputs = instrument_.inputs(cell);
  // Only the kind of worker that wrote a calibration can read it.
  const std::string writer =
      cell.setting(is_peer_cell(cell) && !own_export_settings(cell) ? "backend" : "worker");
  const std::string key =
      fmt::format("{} {} {} {} {}", writer, inputs.checkpoint_hash, hash_of(inputs.calibration),
                  cell.limits.memory_bytes, cell.limits.seconds);
  if (const auto found = calibrations_->find(key); found != calibrations_->end()) return found->second;

  const auto folder = std::make_shared<ScratchFolder>();
  Connection worker(build_.launch_exporter(cell),
                    {.request = "open",
                     .stage = "calibrate",
                     .files = {{"model", inputs.model}, {"calibration", calibration_file(*folder)}}});
  const auto reply =
      worker.request({.request = "measure", .what = "calibrate", .tokens = inputs.calibration});
  return (*calibrations_)[key] = {folder, worker.close(), reply ? reply->ranges : Numbers{}};
}

Evaluation Runner::export_cell(const Cell& cell) {
  Evaluation evaluation{
      .record = {.name = cell.name, .settings = cell.settings, .conditions = {.method = method}}};
  if (!cell.has_model()) return evaluation;
  // Whether a device has the engine, its own worker says.
  if (is_peer_cell(cell) &&
      (!cell.runs_elsewhere() || !(own_export_settings(cell) || peer_of_program(cell)))) {
    const PeerBuild peer = find_peer_build(cell, build_.directory);
    if (!peer.available)
      evaluation.add({.stage = "export", .status = CellStatus::skipped, .message = peer.description});
    if (!peer.available) return evaluation;
  }

  Settings files{{"model", instrument_.inputs(cell).model}};
  if (peer_of_program(cell)) return adopt_program(cell.setting("model"), std::move(evaluation));
  const std::scoped_lock one_at_a_time(exporting);
  const MachineLock lock(MachineLock::For::work);
  if (cell.is_calibrated()) {
    const SharedCalibration& shared = calibration(cell);
    evaluation.add(shared.report);
    evaluation.diagnosis.ranges = shared.ranges;
    if (!evaluation.completed()) return evaluation;
    files["calibration"] = calibration_file(*shared.folder);
  }

  const auto folder = std::make_shared<ScratchFolder>();
  files["program"] = folder->path() / "program";
  Connection worker(build_.launch_exporter(cell),
                    {.request = "open",
                     .stage = "export",
                     .settings = own_export_settings(cell).value_or(cell.worker_settings()),
                     .files = files});
  Reply reply = worker.request({.request = "measure", .what = "export"}).value_or(Reply{});
  evaluation.add(worker.close());
  evaluation.note(worker.opened());
  evaluation.note(reply);
  if (!evaluation.completed()) return evaluation;

  reply.metrics.emplace("export_peak_bytes", worker.report().memory.total);
  for (const auto& [name, value] : reply.metrics) {
    evaluation.record.measurements.push_back({declared_metric(name, worker.opened()), value});
  }
  evaluation.program = files["program"];
  evaluation.folder = folder;
  return evaluation;
}

/// Loading a worker's libraries is a fifth of a small cell, so the two that follow an export do it side by
/// side. Only Assay's own worker is known to do nothing and hold little until it is spoken to; any other
/// gives null.
std::shared_ptr<Process> Runner::start_early(const Cell& cell) const {
  const bool is_own = build_.launch(cell).command == std::vector<std::string>{worker_executable()};
  if (!is_own || !device_->spec().is_host()) return nullptr;
  const DeviceTurn turn = device_->take_turn(MachineLock::For::work);
  return std::make_shared<Process>(errand_on(*device_, build_, cell, {}).launch);
}

void Runner::score(const Cell& cell, Evaluation& evaluation, std::shared_ptr<Process> started) {
  const Inputs& inputs = instrument_.inputs(cell);
  const Reference& reference = instrument_.reference(cell);
  if (!reference.report.ok()) return evaluation.add(reference.report);
  evaluation.record.conditions.text = inputs.windows_hash;
  evaluation.record.conditions.reference = reference.hash;
  evaluation.diagnosis.reference_origin = reference.origin;

  const DeviceTurn turn = device_->take_turn(MachineLock::For::work);
  const Errand errand = errand_on(*device_, build_, cell,
                                  {.request = "open",
                                   .stage = "accuracy",
                                   .settings = cell.worker_settings(),
                                   .files = {{"program", evaluation.program}}});
  Connection worker(errand.launch, errand.open, std::move(started));
  evaluation.note(worker.opened());
  const std::optional<Reply> scored = worker.request({.request = "measure",
                                                      .what = "score",
                                                      .windows = inputs.windows,
                                                      .asked = reference.output.ids,
                                                      .steps = cell.workload().steps});
  if (scored && !answers(*scored, reference.output.ids))
    worker.reject("the worker did not score what was asked");
  if (const std::optional<Reply> sketched = worker.request_optional(sketch_request(inputs))) {
    evaluation.diagnosis.block_errors = block_errors(reference.output.sketches, sketched->sketches);
  }

  StageReport report = worker.close();
  // With no expectation on it, a NaN would pass for a good cell.
  if (report.ok() && !all_finite(scored->log_probabilities)) {
    report.status = CellStatus::crashed;
    report.message = "the program gave logits that are not finite";
  }
  evaluation.add(report);
  if (!report.ok()) return;
  std::ranges::move(score_windows(inputs, reference.output, *scored),
                    std::back_inserter(evaluation.record.measurements));
}

void Runner::time(const Cell& cell, Evaluation& evaluation, std::shared_ptr<Process> started) {
  const DeviceTurn turn = device_->take_turn(MachineLock::For::timing);
  std::vector<Measurement>& measurements = evaluation.record.measurements;
  if (evaluation.diagnosis.resolved.contains("untimed")) return;
  for (int taken = 0; taken < cell.samples && evaluation.completed();) {
    TimingWorker worker(*this, cell, evaluation, std::exchange(started, nullptr));
    while (const std::optional<Numbers> sample = worker.slice()) {
      if (!worker.spoiled()) add_samples(*sample, worker, measurements);
      taken += worker.spoiled() ? 0 : 1;
      if (taken == cell.samples || !worker.sliceable()) break;
    }
    if (taken == cell.samples) worker.sustain();
    const Numbers per_launch = worker.close();
    if (!worker.spoiled()) add_samples(per_launch, worker, measurements);
    evaluation.add(worker.report());
    evaluation.note(worker.opened());
    evaluation.note(worker.climates());
  }
}

Evaluation Runner::evaluate(const Cell& cell) {
  Evaluation evaluation = export_cell(cell);
  if (evaluation.completed() && cell.is_scored()) score(cell, evaluation, nullptr);
  describe_device(cell, evaluation);
  check_expectations(cell, evaluation.record, Unmeasured::passes);
  evaluation.record.detail = to_json(evaluation.diagnosis);
  return evaluation;
}

Evaluation Runner::finish(const Cell& cell, const Evaluation& exported) {
  Evaluation evaluation;
  device_->with_retries([&] {
    evaluation = exported;
    describe_device(cell, evaluation);
    std::shared_ptr<Process> timer;
    if (evaluation.completed() && cell.is_scored()) {
      std::shared_ptr<Process> scorer = start_early(cell);
      if (cell.is_timed()) timer = start_early(cell);
      score(cell, evaluation, std::move(scorer));
    }
    if (evaluation.completed() && cell.is_timed()) time(cell, evaluation, std::move(timer));
  });
  check_expectations(cell, evaluation.record, Unmeasured::fails);
  evaluation.record.detail = to_json(evaluation.diagnosis);
  evaluation.program.clear();
  evaluation.folder.reset();
  return evaluation;
}

}  // namespace assay
