#include "assay/results/statistics/change_interval.h"

#include <boost/math/distributions/students_t.hpp>

#include <algorithm>
#include <cmath>
#include <vector>

#include "assay/results/statistics/summary.h"

namespace assay {
namespace {

using Values = std::span<const double>;

std::vector<double> logarithms(Values values) {
  std::vector<double> logs(values.size());
  std::ranges::transform(values, logs.begin(), [](double value) { return std::log(value); });
  return logs;
}

/// `variance` is that of the estimate itself.
std::optional<ChangeInterval> interval_round(double change, double variance, double freedom, bool geometric) {
  if (!std::isfinite(variance) || !std::isfinite(change)) return {};
  if (variance == 0) return ChangeInterval{change, change};
  const double margin = quantile(boost::math::students_t(freedom), 0.975) * std::sqrt(variance);
  return geometric ? log_interval(change, margin) : ChangeInterval{change - margin, change + margin};
}

}  // namespace

ChangeInterval log_interval(double change, double margin) {
  return {(1 + change) * std::exp(-margin) - 1, (1 + change) * std::exp(margin) - 1};
}

std::optional<ChangeInterval> unpaired_interval(double change, Values before, Values after) {
  if (before.size() < 2 || after.size() < 2) return {};
  const double a = variance_of(logarithms(before)) / before.size();
  const double b = variance_of(logarithms(after)) / after.size();
  const double freedom = (a + b) * (a + b) / (a * a / (before.size() - 1) + b * b / (after.size() - 1));
  return interval_round(change, a + b, freedom, true);
}

std::optional<ChangeInterval> paired_interval(double change, Values before, Values after, bool geometric) {
  if (before.size() < 2 || before.size() != after.size()) return {};
  const double level = std::abs(mean_of(before));
  std::vector<double> differences(before.size());
  std::ranges::transform(before, after, differences.begin(),
                         [&](double a, double b) { return geometric ? std::log(b / a) : (b - a) / level; });
  return interval_round(change, variance_of(differences) / before.size(), before.size() - 1, geometric);
}

}  // namespace assay
