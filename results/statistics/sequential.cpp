#include "assay/results/statistics/sequential.h"

#include <boost/math/distributions/students_t.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace assay {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// Fewer launches than this say too little about their own spread.
constexpr int min_launches = 5;

// The chance that a change of exactly the floor is ever called the same. A real regression has to slip past
// its own comparison only, so this is not shared out.
constexpr double miss_rate = 0.1;

// The variance of the effects, in units of the noise's, to which the boundary is most sensitive. It moves
// the cost of a verdict and not its error rates.
constexpr double effect_variance = 4;

// A change of this many floors in every window needs no statistics.
constexpr double gross_floors = 4;

struct Mean {
  double value = 0;
  double error = infinity;  ///< Its standard error.
  int count = 0;            ///< Of the samples that were kept.

  Effect effect(double errors) const {
    if (std::isinf(errors)) return {.estimate = std::expm1(value)};
    return {std::expm1(value), std::expm1(value - errors * error), std::expm1(value + errors * error)};
  }
};

double sum(std::span<const double> values) { return std::accumulate(values.begin(), values.end(), 0.0); }

/// The mean without the `trim` lowest and highest samples, with Yuen's standard error.
Mean trimmed_mean(std::span<const double> samples, int trim) {
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  const std::span<const double> kept = std::span(sorted).subspan(trim, sorted.size() - 2 * trim);
  Mean mean{.value = sum(kept) / kept.size(), .count = static_cast<int>(kept.size())};
  if (mean.count < 2) return mean;

  std::fill_n(sorted.begin(), trim, kept.front());
  std::fill_n(sorted.rbegin(), trim, kept.back());
  const double centre = sum(sorted) / sorted.size();
  double squares = 0;
  for (const double sample : sorted) squares += (sample - centre) * (sample - centre);
  mean.error = std::sqrt(squares / mean.count / (mean.count - 1));
  return mean;
}

/// The t statistic that `count` samples pass, on one side and at any count, with at most the chance `rate`.
/// There the t-test's Bayes factor under a normal prior, which is a martingale, reaches 1 / (2 rate).
double anytime_boundary(int count, double rate) {
  const double spread = 1 + count * effect_variance;
  const double level = std::pow(std::sqrt(spread) / (2 * rate), 2.0 / count);
  return level < spread ? std::sqrt((count - 1) * (level - 1) / (1 - level / spread)) : infinity;
}

/// Where a value is not positive there is no ratio, and only the order counts.
double log_ratio(double base, double head) {
  if (base > 0 && head > 0) return std::log(head / base);
  return base == head ? 0 : std::copysign(std::numbers::ln2, head - base);
}

/// The logarithm of how much more `after` costs. The absolute floor is added to both values, so that a
/// change between two that are far below it is no change.
double log_cost(const Metric& metric, double before, double after) {
  const double change = log_ratio(before + metric.absolute_floor, after + metric.absolute_floor);
  return metric.better == Better::lower ? change : -change;
}

}  // namespace

std::string_view to_string(Verdict verdict) {
  constexpr std::string_view names[] = {"same", "better", "worse", "inconclusive"};
  return names[static_cast<int>(verdict)];
}

double paired_log_ratio(std::span<const double> base, std::span<const double> head) {
  if (base.empty() || base.size() != head.size()) throw std::logic_error("the slices are not paired");
  std::vector<double> ratios;
  ratios.reserve(base.size());
  for (std::size_t i = 0; i < base.size(); ++i) ratios.push_back(log_ratio(base[i], head[i]));
  return trimmed_mean(ratios, static_cast<int>(ratios.size() + 1) / 4).value;
}

Judgement judge_launches(std::span<const double> log_ratios, const Criteria& criteria) {
  const int launches = static_cast<int>(log_ratios.size());
  if (launches == 0) return {};
  const Mean mean = trimmed_mean(log_ratios, launches / 7);
  if (launches < min_launches) return {Verdict::inconclusive, mean.effect(infinity), launches};

  // Equivalent builds differ a little, in how their code is laid out, so an alarm must clear half the floor.
  const Effect strict =
      mean.effect(anytime_boundary(mean.count, criteria.false_alarm / criteria.comparisons));
  if (strict.estimate > criteria.floor && strict.low > criteria.floor / 2)
    return {Verdict::worse, strict, launches};

  const Effect effect = mean.effect(anytime_boundary(mean.count, miss_rate));
  // Mistaking a small gain fails nobody's change, so no launches are spent on bounding it.
  if (effect.estimate >= -criteria.floor && effect.high < criteria.floor)
    return {Verdict::same, effect, launches};
  if (effect.estimate < -criteria.floor && effect.high < 0) return {Verdict::better, effect, launches};
  return {Verdict::inconclusive, effect, launches};
}

Judgement judge_deterministic(const Measurement& base, const Measurement& head, const Criteria& criteria) {
  Metric metric = head.metric;
  metric.floor = criteria.floor;
  Verdict verdict = metric.worse(base.value, head.value) ? Verdict::worse : Verdict::better;
  if (!metric.differs(base.value, head.value)) verdict = Verdict::same;

  const double unbounded = verdict == Verdict::worse ? infinity : verdict == Verdict::same ? 0 : -infinity;
  const bool finite = std::isfinite(base.value) && std::isfinite(head.value);
  Mean mean{.value = finite ? log_cost(metric, base.value, head.value) : unbounded, .error = 0};
  const int windows = static_cast<int>(head.samples.size());
  if (!finite || windows < 2 || base.samples.size() != head.samples.size())
    return {verdict, mean.effect(0), 1};

  std::vector<double> costs(windows);
  for (int i = 0; i < windows; ++i) costs[i] = log_cost(metric, base.samples[i], head.samples[i]);
  mean.error = trimmed_mean(costs, 0).error;
  const boost::math::students_t t(windows - 1);
  const Effect effect = mean.effect(quantile(complement(t, criteria.false_alarm / criteria.comparisons)));
  if (verdict == Verdict::same || effect.low > 0 || effect.high < 0) return {verdict, effect, windows};

  // A handful of windows gives a wide interval, but no reordered sum moves every one of them this far.
  const auto [least, most] = std::ranges::minmax(costs);
  const double gross = std::log1p(gross_floors * criteria.floor);
  if (least < gross && most > -gross) return {Verdict::inconclusive, effect, windows};
  return {verdict,
          {effect.estimate, std::expm1(std::min(least, mean.value)), std::expm1(std::max(most, mean.value))},
          windows};
}

}  // namespace assay
