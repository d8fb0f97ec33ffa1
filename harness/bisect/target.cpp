#include "assay/harness/bisect/target.h"

#include <algorithm>
#include <cmath>

namespace assay {
namespace {

// The search forgives a wrong answer, so a probe is cheaper than a gate.
constexpr double probe_false_alarm = 0.5;
constexpr int probe_launches = 48;

const CellRecord* record_of(const Comparison& comparison, Side side, const std::string& cell) {
  const auto found = std::ranges::find(comparison.records[side], cell, &CellRecord::name);
  return found == comparison.records[side].end() ? nullptr : &*found;
}

double stage_peak(const CellRecord& record, const std::string& stage) {
  const auto found = std::ranges::find(record.stages, stage, &StageRecord::name);
  return found == record.stages.end() ? 0 : static_cast<double>(found->peak_bytes);
}

}  // namespace

std::string_view to_string(Answer answer) {
  constexpr std::string_view names[] = {"good", "bad", "skip"};
  return names[static_cast<int>(answer)];
}

std::vector<std::string> Target::metrics_for(const std::string& metric) {
  if (metric.empty()) return {};
  if (metric == status_metric.name) return {metric, "memory"};
  return {metric};
}

Finding Target::choose(const Finding& regression, const Comparison& ends) {
  const CellRecord& good = *record_of(ends, base_side, regression.cell);
  const CellRecord& bad = *record_of(ends, head_side, regression.cell);
  if (!regression.is_status() || bad.status != CellStatus::out_of_memory) return regression;
  if (bad.stage != "export" && bad.stage != "timing") return regression;

  Finding peak = regression;
  peak.metric = metric_named(bad.stage == "export" ? "export_peak_bytes" : "run_peak_bytes");
  peak.before = stage_peak(good, bad.stage);
  peak.after = stage_peak(bad, bad.stage);
  // One refused allocation leaves no trace in the peak, and then only the status can be followed.
  if (peak.before == 0 || peak.after < peak.before * (1 + 4 * peak.metric.floor)) return regression;
  const double growth = peak.after / peak.before - 1;
  peak.judgement = {Verdict::worse, {growth, growth, growth}, 1};
  return peak;
}

double Target::threshold() const {
  const double effect = finding_.judgement.effect.estimate;
  return std::isfinite(effect) && effect > 0 ? std::sqrt(1 + effect) - 1 : 1;
}

bool Target::shows_as_oom(const CellRecord& record) const {
  return record.status == CellStatus::out_of_memory && finding_.metric.aspect == Aspect::memory;
}

Question Target::verification(Question question) const {
  question.cells = {finding_.cell};
  question.metrics = {finding_.metric.name};
  return question;
}

Question Target::probe(Question question) const {
  question = verification(std::move(question));
  question.floor = threshold();
  question.false_alarm = probe_false_alarm;
  question.max_launches = probe_launches;
  question.explain = false;
  return question;
}

std::optional<Finding> Target::evidence(const Comparison& comparison) const {
  const Finding* found = comparison.find(finding_.cell, finding_.metric.name);
  const CellRecord* head = record_of(comparison, head_side, finding_.cell);
  if (head != nullptr && shows_as_oom(*head)) {
    found = comparison.find(finding_.cell, status_metric.name);
  }
  return found != nullptr && found->verdict() == Verdict::worse ? std::optional(*found) : std::nullopt;
}

std::optional<Side> Target::untestable(const Comparison& comparison) const {
  if (comparison.find(finding_.cell, finding_.metric.name) != nullptr) return std::nullopt;
  for (const Side side : {base_side, head_side}) {
    const CellRecord* record = record_of(comparison, side, finding_.cell);
    if (record != nullptr && record->status != CellStatus::ok && !shows_as_oom(*record)) return side;
  }
  return std::nullopt;
}

Answer Target::answer(const Comparison& probed) const {
  if (evidence(probed)) return Answer::bad;
  const Finding* found = probed.find(finding_.cell, finding_.metric.name);
  if (found == nullptr) return Answer::skip;
  if (found->verdict() != Verdict::inconclusive) return Answer::good;
  if (found->is_status()) return Answer::skip;
  return found->judgement.effect.estimate > threshold() ? Answer::bad : Answer::good;
}

}  // namespace assay
