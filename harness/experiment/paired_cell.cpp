// Measuring a cell. paired_cell_findings.cpp reads the measurements.

#include "assay/harness/experiment/paired_cell.h"

#include <algorithm>

#include "assay/harness/experiment/explain.h"
#include "assay/runtime/hash.h"

namespace assay {
namespace {

constexpr double profile_seconds = 3;

// How much of an executable is resident depends on how the kernel happens to cache it: two copies of one 4 MB
// file differed by 0.7 MB. Assay's own worker maps all of itself; for another, a smaller change is no change.
constexpr double foreign_peak_floor = 1 << 20;

bool any_open(const std::map<std::string, Series>& series) {
  return std::ranges::any_of(series, [](const auto& entry) { return !entry.second.settled(); });
}

}  // namespace

PairedCell::PairedCell(PlannedCell plan, BothSides<Runner*> runners, const Question& question, int cells)
    : plan_(std::move(plan)), runners_(runners), question_(question), cells_(cells) {}

bool PairedCell::comparable() const {
  return unfinished_.empty() && std::ranges::all_of(evaluations_, &Evaluation::completed);
}

std::string PairedCell::emulator() const {
  const std::string& base = evaluations_[base_side].record.conditions.emulator;
  return base.empty() ? evaluations_[head_side].record.conditions.emulator : base;
}

bool PairedCell::judges(const Metric& metric) const {
  return question_.asks_about(metric) && !is_emulated_timing(metric, {.emulator = emulator()});
}

/// A worker that was stopped by the experiment's deadline, and not by its cell's, has not failed.
bool PairedCell::cut_short(const CellRecord& record) {
  if (record.status != CellStatus::timed_out || !question_.deadline.passed()) return false;
  unfinished_ = "time ran out in " + record.stage;
  return true;
}

Criteria PairedCell::criteria(const Metric& metric, std::size_t metrics) const {
  // The false alarms are shared among the cells, then their deterministic and noisy halves, then the metrics.
  return {.floor = question_.floor > 0 ? question_.floor : metric.floor,
          .false_alarm = question_.false_alarm,
          .comparisons = cells_ * 2 * static_cast<int>(metrics)};
}

void PairedCell::check() {
  unfinished_.clear();
  for (const Side side : {base_side, head_side}) {
    Evaluation& evaluation = evaluations_[side];
    const Cell& cell = plan_.cell;
    if (!plan_.present[side]) {
      evaluation.record = {.name = cell.name,
                           .settings = cell.settings,
                           .status = CellStatus::skipped,
                           .message = "it is not in the matrix"};
    } else if (side == head_side && !evaluations_[base_side].completed()) {
      evaluation = runners_[side]->run(cell);  // With nothing to pair it with, only its status is wanted.
    } else {
      evaluation =
          question_.needs_scoring() ? runners_[side]->evaluate(cell) : runners_[side]->export_cell(cell);
      if (question_.needs_timing()) runners_[side]->describe_device(cell, evaluation);
    }
    if (cut_short(evaluation.record)) return;
  }
  if (!comparable()) return;
  add_exports(evaluations_);
  if (wants_timing()) share_equal_programs();
}

/// Where a file's pages lie in memory is the same in every launch, so no number of launches would average
/// out its effect on the caches.
void PairedCell::share_equal_programs() {
  auto& [base, head] = evaluations_;
  if (base.program.empty() || hash_of_file(base.program) != hash_of_file(head.program)) return;
  head.program = base.program;
  head.folder = base.folder;
}

void PairedCell::add(SeriesByName& to, const Readings& base, const Readings& head, Scrutiny scrutiny,
                     std::size_t metrics) {
  Metric metric = base.metric;
  if (!judges(metric)) return;
  if (metric.name.ends_with("_peak_bytes") && !needs_model_worker(plan_.cell)) {
    metric.absolute_floor = std::max(metric.absolute_floor, foreign_peak_floor);
  }
  if (question_.asks_by_name(metric)) scrutiny = Scrutiny::full;
  const auto allowance = allowance_for(question_.allowances, plan_.cell.name, metric);
  const auto entry = to.try_emplace(metric.name, metric, scrutiny, criteria(metric, metrics),
                                    allowance ? allowance->up_to : 0);
  const std::size_t pairs = std::min(base.values.size(), head.values.size());
  entry.first->second.add(std::span(base.values).first(pairs), std::span(head.values).first(pairs));
}

void PairedCell::add_exports(const BothSides<Evaluation>& exports) {
  for (const Measurement& base : exports[base_side].record.measurements) {
    const Measurement* head = exports[head_side].record.find(base.metric.name);
    if (head == nullptr || base.metric.deterministic) continue;
    add(export_series_, {base.metric, {base.value}}, {head->metric, {head->value}}, Scrutiny::screened,
        builtin_metrics().size());
  }
}

bool PairedCell::export_again() {
  BothSides<Evaluation> exports;
  for (const Side side : random_order()) {
    exports[side] = runners_[side]->export_cell(plan_.cell);
    if (exports[side].completed()) continue;
    const CellRecord& record = exports[side].record;
    fail(side, {.stage = record.stage,
                .status = record.status,
                .message = record.message,
                .nonsense = exports[side].nonsense});
    return false;
  }
  add_exports(exports);
  if (evaluations_[base_side].program.empty()) {
    for (const Side side : {base_side, head_side}) {
      evaluations_[side].program = exports[side].program;
      evaluations_[side].folder = exports[side].folder;
    }
    share_equal_programs();
  }
  return true;
}

void PairedCell::fail(Side side, const StageReport& report) {
  if (report.status == CellStatus::timed_out && question_.deadline.passed()) {
    if (!timed_) unfinished_ = "time ran out in " + report.stage;
    launches_ = question_.max_launches;
    return;
  }
  evaluations_[side].add(report);
  if (side == base_side && (timed_ || report.stage == "export")) {
    unfinished_ = "the base worked at first, then was " + describe_ending(evaluations_[side].record);
  }
}

void PairedCell::time() {
  // Peak memory has one value a launch, so once the timings are settled, one slice is enough.
  const bool wants_slices = !timed_ || std::ranges::any_of(timing_series_, [](const auto& entry) {
    return !entry.second.settled() && entry.second.metric().aspect != Aspect::memory;
  });
  const BothSides<LaunchResult> results =
      LaunchPair(plan_.cell, runners_, evaluations_).measure(wants_slices ? question_.deadline : Deadline(0));
  const auto& [base, head] = results;
  for (const Side side : {base_side, head_side}) {
    if (!results[side].report.ok()) {
      fail(side, results[side].report);
    } else if (!timed_ && !base.spoiled) {
      evaluations_[side].add(results[side].report);
      evaluations_[side].note(results[side].opened);
      evaluations_[side].note(results[side].climates);
    }
  }
  if (!base.report.ok() || !head.report.ok() || base.spoiled) return;

  timed_ = true;
  for (const auto& [name, readings] : base.readings) {
    if (name == "warmup_ms") continue;
    if (head.readings.contains(name)) {
      const bool steady = readings.sliced || readings.metric.aspect == Aspect::memory;
      add(timing_series_, readings, head.readings.at(name), steady ? Scrutiny::full : Scrutiny::screened,
          base.readings.size() + export_series_.size());
    } else if (readings.sliced && judges(readings.metric)) {
      lost_.emplace(name, readings.metric);
    }
  }
}

bool PairedCell::wants_timing() const {
  if (evaluations_[base_side].diagnosis.resolved.contains("untimed")) return false;
  return plan_.cell.is_timed() && question_.needs_timing() && (!timed_ || any_open(timing_series_));
}

bool PairedCell::wants_launch() const {
  return comparable() && launches_ < question_.max_launches && (wants_timing() || any_open(export_series_));
}

void PairedCell::launch() {
  ++launches_;

  const bool released = plan_.cell.has_model() && evaluations_[base_side].program.empty();
  if ((released || any_open(export_series_)) && !export_again()) return;
  if (wants_timing()) time();
}

std::uintmax_t PairedCell::program_bytes() const {
  std::uintmax_t bytes = 0;
  for (const Evaluation& evaluation : evaluations_) {
    if (!evaluation.program.empty()) bytes += std::filesystem::file_size(evaluation.program);
  }
  return bytes;
}

void PairedCell::release_programs() {
  for (Evaluation& evaluation : evaluations_) {
    evaluation.program.clear();
    evaluation.folder.reset();
  }
}

void PairedCell::profile() {
  const bool slower = std::ranges::any_of(findings(), [](const Finding& finding) {
    return finding.verdict() == Verdict::worse && finding.metric.aspect == Aspect::speed &&
           finding.metric.name != "export_ms";
  });
  if (!slower || !comparable() || !plan_.cell.wrapper().empty()) return;
  if (plan_.cell.has_model() && evaluations_[base_side].program.empty() && !export_again()) return;
  const Deadline enough(std::min(profile_seconds, question_.deadline.seconds_left()));
  slower_operations_ = explain_time(LaunchPair(plan_.cell, runners_, evaluations_).profile(enough));
}

}  // namespace assay
