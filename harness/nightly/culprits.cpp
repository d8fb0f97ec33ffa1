#include "assay/harness/nightly/culprits.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "assay/harness/bisect/bisect.h"
#include "assay/harness/experiment/explain.h"
#include "assay/harness/supervision/interrupt.h"

namespace assay {
namespace {

bool wants_search(const TrackedAlert& alert) {
  return alert.is_open() && !alert.searched && !alert.base.empty();
}

Finding as_finding(const TrackedAlert& alert) {
  const Metric* metric = alert.metric == status_metric.name ? &status_metric : find_metric(alert.metric);
  return {.metric = metric != nullptr ? *metric : Metric{},
          .judgement = {.effect = {.low = std::abs(std::isnan(alert.effect) ? 0 : alert.effect)}}};
}

void blame(Store& store, TrackedAlert& alert, const BisectResult& found, const std::string& why) {
  alert.searched = true;
  alert.culprit = found.culprits.back().id;
  alert.culprit_subject = found.culprits.back().subject;
  if (!why.empty()) alert.cause = why;
  if (found.culprits.size() > 1) {
    alert.cause =
        join_reasons({alert.cause, fmt::format("or one of the {} commits before it that cannot be tested",
                                               found.culprits.size() - 1)});
  }
  save(store, alert);
}

void share_culprit(Lab& lab, const BisectResult& found, Question question,
                   std::vector<TrackedAlert>& alerts) {
  const Commit& culprit = found.culprits.back();
  std::vector<TrackedAlert*> others;
  for (TrackedAlert& alert : alerts) {
    if (!wants_search(alert)) continue;
    const std::optional<Commit> base = lab.repository().find(alert.base);
    if (!base || lab.repository().is_ancestor(culprit, *base)) continue;
    others.push_back(&alert);
    question.cells.push_back(alert.cell);
    question.metrics.push_back(alert.metric);
  }
  if (others.empty()) return;
  const Comparison compared = lab.compare(*found.parent, culprit, question, RunKind::bisect);
  for (TrackedAlert* alert : others) {
    const Finding* finding = compared.find(alert->cell, alert->metric);
    if (finding != nullptr && finding->verdict() == Verdict::worse)
      blame(lab.store(), *alert, found, finding->why);
  }
}

void search(Lab& lab, const Commit& head, const Question& question, TrackedAlert& alert,
            std::vector<TrackedAlert>& alerts) {
  // The night that raised the alert is the bad end, so that a search cut short by the deadline goes on.
  const std::optional<RunRecord> raised = lab.store().run_with_id(alert.first_run);
  BisectOptions options{.good = lab.repository().resolve(alert.base),
                        .bad = lab.repository().find(raised ? raised->commit : head.id).value_or(head),
                        .metric = alert.metric,
                        .question = question};
  options.question.cells = {alert.cell};
  const BisectResult found = Bisection(lab, options).run();
  if (!found.culprits.empty()) {
    blame(lab.store(), alert, found, found.evidence->why);
    share_culprit(lab, found, question, alerts);
  } else if (!question.deadline.passed()) {
    alert.searched = true;
    alert.cause = join_reasons({alert.cause, found.failure});
    save(lab.store(), alert);
  }
}

}  // namespace

std::vector<std::string> find_culprits(Lab& lab, const Commit& head, const Question& question,
                                       std::vector<TrackedAlert>& alerts) {
  std::vector<TrackedAlert*> order;
  order.reserve(alerts.size());
  for (TrackedAlert& alert : alerts) order.push_back(&alert);
  std::ranges::stable_sort(order, traced_before,
                           [](const TrackedAlert* alert) { return as_finding(*alert); });

  std::vector<std::string> unfinished;
  for (TrackedAlert* alert : order) {
    std::string obstacle = "time ran out";
    try {
      if (wants_search(*alert) && !question.deadline.passed()) search(lab, head, question, *alert, alerts);
    } catch (const std::exception& error) {
      throw_if_interrupted();
      obstacle = error.what();
    }
    if (wants_search(*alert))
      unfinished.push_back(
          fmt::format("{} of {} is not yet bisected: {}", alert->metric, alert->cell, obstacle));
  }
  return unfinished;
}

}  // namespace assay
