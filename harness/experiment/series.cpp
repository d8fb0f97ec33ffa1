#include "assay/harness/experiment/series.h"

#include <algorithm>
#include <cmath>

#include "assay/results/statistics/summary.h"

namespace assay {

Series::Series(Metric metric, Scrutiny scrutiny, Criteria criteria, double allowed)
    : metric_(std::move(metric)), scrutiny_(scrutiny), criteria_(criteria), allowed_(allowed) {
  if (scrutiny_ == Scrutiny::screened && metric_.aspect != Aspect::memory) {
    criteria_.floor = std::max(criteria_.floor, screened_time_floor);
  }
}

void Series::add(std::span<const double> base, std::span<const double> head) {
  if (settled_) return;
  values_[base_side].push_back(median_of(base));
  values_[head_side].push_back(median_of(head));
  if (metric_.deterministic) {
    judgement_ = judge_deterministic(measurement(base_side), measurement(head_side), criteria_);
    settled_ = true;
    return;
  }
  const double ratio = paired_log_ratio(base, head);
  log_ratios_.push_back(metric_.better == Better::lower ? ratio : -ratio);
  judge();
}

void Series::judge() {
  if (const double first = values_[base_side].front(); first > 0) {
    criteria_.floor = std::max(criteria_.floor, metric_.absolute_floor / first);
  }
  judgement_ = judge_launches(log_ratios_, criteria_);
  const Effect& effect = judgement_.effect;
  const bool straddles_bound =
      judgement_.verdict == Verdict::worse && effect.low < allowed_ && allowed_ < effect.high;
  settled_ = (judgement_.verdict != Verdict::inconclusive && !straddles_bound) || passes_screen();
}

bool Series::passes_screen() const {
  if (scrutiny_ == Scrutiny::full || judgement_.verdict != Verdict::inconclusive) return false;
  const double estimate = judgement_.effect.estimate;
  // Peak memory barely varies, so one run speaks for it, unless that run is near the floor.
  if (metric_.aspect == Aspect::memory) return std::abs(estimate) <= criteria_.floor * 0.75;
  return estimate <= criteria_.floor;
}

std::optional<Finding> Series::finding() const {
  Finding finding{.metric = metric_, .judgement = judgement_, .log_ratios = log_ratios_};
  if (passes_screen()) {
    if (metric_.aspect != Aspect::memory) return std::nullopt;
    Effect& effect = finding.judgement.effect;
    finding.judgement.verdict = Verdict::same;
    effect.low = std::expm1(std::ranges::min(log_ratios_));
    effect.high = std::expm1(std::ranges::max(log_ratios_));
  }
  finding.before = median_of(values_[base_side]);
  finding.after = median_of(values_[head_side]);
  // The two medians may come from different launches, and then disagree with the paired estimate.
  if (!metric_.deterministic && finding.before > 0 && finding.after > 0) {
    finding.after = finding.before * (1 + finding.change().estimate);
  }
  return finding;
}

Measurement Series::measurement(Side side) const {
  return {metric_, median_of(values_[side]), values_[side]};
}

}  // namespace assay
