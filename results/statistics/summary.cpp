#include "assay/results/statistics/summary.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace assay {

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

double variance_of(std::span<const double> values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares / (values.size() - 1);
}

double quantile_of(std::vector<double> values, double share) {
  const auto place = values.begin() + std::lround(share * (values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

double median_of(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end());
  const auto middle = sorted.begin() + sorted.size() / 2;
  std::ranges::nth_element(sorted, middle);
  return sorted.size() % 2 == 1 ? *middle : std::midpoint(*std::max_element(sorted.begin(), middle), *middle);
}

}  // namespace assay
