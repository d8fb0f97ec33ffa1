#pragma once

#include <span>
#include <vector>

namespace assay {

// Of values that are not empty.

double mean_of(std::span<const double> values);
/// Unbiased; needs two values.
double variance_of(std::span<const double> values);
/// The value with `share` of the others below it. It is always one of the values.
double quantile_of(std::vector<double> values, double share);
double median_of(std::span<const double> values);

}  // namespace assay
