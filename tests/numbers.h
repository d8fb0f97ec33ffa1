#pragma once

#include <cmath>
#include <random>
#include <span>
#include <vector>

namespace assay {

inline std::vector<float> gaussian(std::size_t count, unsigned seed = 1, float deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

/// The length of the difference over the length of `expected`. NaN, which passes no bound, if either has one.
inline double relative_error(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) return NAN;
  double difference = 0;
  double length = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double error = static_cast<double>(actual[i]) - expected[i];
    difference += error * error;
    length += static_cast<double>(expected[i]) * expected[i];
  }
  return std::sqrt(difference / length);
}

}  // namespace assay
