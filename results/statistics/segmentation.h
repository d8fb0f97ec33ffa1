#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

namespace assay {

// The first half of step detection: a quick, generous guess at the levels, and what the noise is like.

/// A stretch of values at one level. It ends where the next begins.
struct LevelSegment {
  std::size_t begin = 0;
  double level = 0;
};

/// How well a value fits a level: 1 on it, falling to 0 at `radius` and beyond. Since an outlier costs the
/// same however far out it is, it pulls no level towards it.
inline double level_fit(double distance, double radius) {
  const double fit = 1 - distance * distance * (1 / (radius * radius));
  return (fit + std::abs(fit)) / 2;
}

/// The segments with the best total fit, after paying for each. The first begins at 0.
std::vector<LevelSegment> propose_segments(std::span<const double> values, double deviation);

/// The noise's standard deviation, but at least `least`, from the jumps between values `lag` apart. Steps,
/// spikes and a second mode barely move it. Needs more than `lag` values.
double jump_deviation(std::span<const double> values, double least, std::size_t lag = 1);

struct NoiseModel {
  double deviation = 0;
  double correlation = 0;  ///< Between neighbours. An estimate on the low side, so it may be negative.
  double outliers = 0;     ///< The chance that a value is far from its level.
  double persistence = 0;  ///< The same chance, just after an outlier.
};

NoiseModel model_noise(std::span<const double> values, std::span<const LevelSegment> segments,
                       double deviation);

}  // namespace assay
