#include "assay/harness/gate/gate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "assay/harness/experiment/finding_json.h"
#include "assay/harness/matrix/name_filter.h"
#include "assay/runtime/error.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

/// A misspelt name would otherwise judge nothing, and pass.
void require_judged(const std::vector<std::string>& names, const Comparison& comparison) {
  for (const std::string& name : names) {
    const auto named = [&](const Finding& finding) { return names_metric(name, finding.metric); };
    if (std::ranges::none_of(comparison.findings, named)) throw InputError("no cell reports {}", name);
  }
}

}  // namespace

GateResult run_gate(Lab& lab, GateOptions options) {
  const Stopwatch stopwatch;
  const Repository& repository = lab.repository();
  const Commit target = repository.resolve(options.base);
  GateResult result{.matrix = lab.project().name()};
  result.head =
      options.head.empty() ? repository.snapshot(options.outputs) : repository.resolve(options.head);
  result.base = repository.merge_base(target, result.head);
  fmt::print(stderr, "Comparing {} with {}\n", result.head.label(), result.base.label());

  options.question.allowances = allowances_between(repository, result.base, result.head);
  options.question.stop_at_regression = true;
  try {
    const Lab::Result compared =
        lab.compare_everywhere(result.base, result.head, options.question, RunKind::gate);
    result.comparison = static_cast<const Comparison&>(compared);
    result.run_id = compared.run_id;
  } catch (const BuildFailure& failure) {
    const Verdict verdict = failure.commit == result.base.id ? Verdict::inconclusive : Verdict::worse;
    const std::string message = failure.what();
    fmt::print(stderr, "{}\n", message);
    result.comparison.findings = {
        {.cell = "build", .metric = status_metric, .judgement = {verdict}, .why = message}};
  }
  if (result.comparison.verdict() == Verdict::same)
    require_judged(options.question.metrics, result.comparison);
  if (result.base.id == result.head.id) {
    result.comparison.notes.push_back(
        fmt::format("there is no change from {}, so one build was compared with itself", options.base));
  }
  result.seconds = stopwatch.seconds();
  return result;
}

std::optional<double> measured_bound(const Store& store, const std::string& filter,
                                     const std::string& metric) {
  const NameFilter wanted = name_filter(filter);
  std::optional<double> bound;
  // A gate stores a pair of runs for each device, all with one start.
  const std::vector<RunRecord> runs = store.runs({.kinds = {RunKind::gate}});
  std::set<std::string> devices;
  for (const RunRecord& run : runs) {
    if (run.started != runs.front().started || (!run.detail.empty() && !devices.insert(run.device).second))
      break;
    for (const Finding& finding : decode_findings(run.detail)) {
      const bool changed = finding.verdict() == Verdict::worse || finding.verdict() == Verdict::inconclusive;
      if (!changed || !wanted(finding.cell) || !names_metric(metric, finding.metric)) continue;
      const Effect& effect = finding.judgement.effect;
      const double top = finding.metric.deterministic ? effect.estimate : effect.high;
      if (finding.judgement.samples == 0 || !std::isfinite(top)) continue;
      bound =
          std::max(bound.value_or(0), std::ceil(100 * ((1 + top) * (1 + finding.metric.floor) - 1)) / 100);
    }
  }
  return bound;
}

}  // namespace assay
