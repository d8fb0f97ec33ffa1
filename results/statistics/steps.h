#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "assay/results/metric.h"

namespace assay {

struct LevelStep {
  std::size_t index = 0;  ///< Of the first value at the new level.
  double before = 0;
  double after = 0;
};

/// The lasting changes of level that pass the metric's floors, in order, in time linear in the values.
/// One value of a deterministic metric is proof. Other metrics must be finite, and need enough values to
/// stand out from their own noise, spikes and second modes included. docs/history.md explains the method.
std::vector<LevelStep> find_steps(std::span<const double> values, const Metric& metric);

}  // namespace assay
