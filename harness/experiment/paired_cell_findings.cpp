#include <algorithm>

#include "assay/harness/experiment/explain.h"
#include "assay/harness/experiment/paired_cell.h"
#include "assay/harness/run/expectations.h"

namespace assay {
namespace {

int severity(CellStatus status) {
  if (status == CellStatus::ok) return 0;
  return status == CellStatus::failed_expectation ? 1 : 2;
}

Verdict judge_status(CellStatus base, CellStatus head) {
  if (severity(head) > severity(base) || (base == CellStatus::skipped && is_failure(head)))
    return Verdict::worse;
  return severity(head) < severity(base) ? Verdict::better : Verdict::same;
}

/// Perplexity and top-1 are noisier views of what KL measures, and a few flipped roundings can carry them
/// past their floors. Where they cannot decide and KL can, it does.
void defer_to_kl(std::vector<Finding>& findings) {
  const auto kl =
      std::ranges::find(findings, "kl", [](const Finding& finding) { return finding.metric.name; });
  if (kl == findings.end() || kl->verdict() == Verdict::inconclusive) return;
  for (Finding& finding : findings) {
    if (finding.verdict() != Verdict::inconclusive) continue;
    finding.advisory = true;
    finding.why = "it varies too much between windows, so kl decides";
  }
}

bool covers(const Allowance& allowance, const Finding& finding) {
  if (finding.judgement.samples == 0) return finding.verdict() == Verdict::worse && finding.is_status();
  const Effect& effect = finding.judgement.effect;
  if (finding.verdict() == Verdict::worse) return effect.estimate <= allowance.up_to;
  if (finding.verdict() != Verdict::inconclusive) return false;
  return (finding.metric.deterministic ? effect.estimate : effect.high) <= allowance.up_to;
}

}  // namespace

CellRecord PairedCell::record(Side side) const {
  CellRecord record = evaluations_[side].record;
  for (const auto& [name, series] : timing_series_) record.measurements.push_back(series.measurement(side));
  if (timed_) check_expectations(plan_.cell, record, Unmeasured::passes);
  if (!unfinished_.empty()) {
    record = {.name = plan_.cell.name,
              .settings = plan_.cell.settings,
              .status = CellStatus::skipped,
              .message = unfinished_};
  }
  return record;
}

std::vector<std::string> PairedCell::notes() const {
  std::vector<std::string> notes;
  const std::string changed =
      changed_settings(evaluations_[base_side].diagnosis, evaluations_[head_side].diagnosis);
  if (!changed.empty()) notes.push_back(plan_.cell.name + ": " + changed);
  if (timed_ && !emulator().empty()) notes.push_back("timings emulated by " + emulator() + " are not judged");
  return notes;
}

Finding PairedCell::status() const {
  Finding finding{.metric = status_metric, .why = unfinished_};
  if (!unfinished_.empty()) return finding;

  const CellRecord base = record(base_side);
  const CellRecord head = record(head_side);
  // A worker that breaks the protocol says nothing about the code that it measures.
  if (!evaluations_[head_side].nonsense) finding.judgement.verdict = judge_status(base.status, head.status);
  if (finding.verdict() == Verdict::better) {
    finding.why = "it was " + describe_ending(base);
  } else if (head.status != CellStatus::ok) {
    finding.why = describe_ending(head);
  }
  if (finding.verdict() == Verdict::worse && head.status == CellStatus::out_of_memory) {
    const auto& [before, after] = evaluations_;
    finding.why = join_reasons({finding.why, explain_memory(before.diagnosis, after.diagnosis, head.stage)});
  }
  if (finding.verdict() == Verdict::same && wants_timing() && !timed_ && comparable()) {
    return {.metric = status_metric, .why = "it was not timed before the experiment ended"};
  }
  return finding;
}

std::vector<Finding> PairedCell::deterministic_findings() const {
  std::vector<Finding> findings;
  for (const Measurement& base : evaluations_[base_side].record.measurements) {
    const Measurement* head = evaluations_[head_side].record.find(base.metric.name);
    if (head == nullptr || !base.metric.deterministic || !question_.asks_about(base.metric)) continue;
    constexpr std::size_t metrics_with_windows = 3;
    findings.push_back(
        {.metric = base.metric,
         .judgement = judge_deterministic(base, *head, criteria(base.metric, metrics_with_windows)),
         .before = base.value,
         .after = head->value});
  }
  defer_to_kl(findings);
  return findings;
}

std::string PairedCell::why(const Metric& metric) const {
  const Diagnosis& base = evaluations_[base_side].diagnosis;
  const Diagnosis& head = evaluations_[head_side].diagnosis;
  const bool exporting = export_series_.contains(metric.name);
  std::string cause;
  if (names_metric("accuracy", metric)) cause = explain_accuracy(base, head);
  if (metric.aspect == Aspect::memory) cause = explain_memory(base, head, exporting ? "export" : "timing");
  if (metric.aspect == Aspect::speed && !exporting) cause = slower_operations_;
  return join_reasons({cause, changed_settings(base, head)});
}

std::vector<Finding> PairedCell::findings() const {
  std::vector<Finding> findings;
  if (comparable()) {
    findings = deterministic_findings();
    for (const SeriesByName* group : {&timing_series_, &export_series_}) {
      for (const auto& [name, series] : *group) {
        if (std::optional<Finding> finding = series.finding()) findings.push_back(std::move(*finding));
      }
    }
    for (Finding& finding : findings) {
      if (finding.verdict() == Verdict::worse) finding.why = why(finding.metric);
    }
    for (const auto& [name, metric] : lost_) {
      std::erase_if(findings, [&](const Finding& finding) { return finding.metric.name == metric.name; });
      findings.push_back(
          {.metric = metric, .judgement = {Verdict::worse}, .why = "it is no longer reported"});
    }
  }
  std::ranges::sort(findings, shown_before, &Finding::metric);
  findings.insert(findings.begin(), status());

  for (Finding& finding : findings) {
    finding.cell = plan_.cell.name;
    finding.advisory = finding.advisory || plan_.cell.is_advisory(finding.metric.name);
    // A metric that has gone has no size to bound, so it is allowed as a cell that has gone is.
    const bool gone = lost_.contains(finding.metric.name);
    const auto allowance =
        allowance_for(question_.allowances, finding.cell, gone ? status_metric : finding.metric);
    if (allowance && (gone || covers(*allowance, finding))) finding.allowed = allowance->reason;
  }
  return findings;
}

}  // namespace assay
