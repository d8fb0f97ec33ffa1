#include "assay/results/history/run_noise.h"

#include <cmath>

#include "assay/results/history/changes.h"
#include "assay/results/statistics/summary.h"

namespace assay {

RunNoise::RunNoise(const History& history) {
  constexpr std::size_t fewest_jumps = 20;
  constexpr std::size_t most_jumps = 100;
  for (const CellHistory& cell : history.cells) {
    const std::string identity = CellRecord{.name = cell.name, .settings = cell.settings}.identity();
    for (const auto& [index, values] : cell.series) {
      const Metric& metric = history.metrics[index];
      const std::vector<std::uint32_t> groups = like_groups(history, cell, metric);
      std::vector<double> jumps;
      for (std::size_t i = values.size() - 1; i > 0 && jumps.size() < most_jumps; --i) {
        const double jump = std::abs(std::log(values[i] / values[i - 1]));
        if (std::isfinite(jump) && groups[i] == groups[i - 1]) jumps.push_back(jump);
      }
      if (jumps.size() >= fewest_jumps)
        jumps_[{identity, cell.device, metric.name}] = quantile_of(jumps, 0.95);
    }
  }
}

std::optional<double> RunNoise::usual_jump(const CellRecord& cell, const std::string& metric) const {
  const auto found = jumps_.find({cell.identity(), cell.conditions.device, metric});
  if (found == jumps_.end()) return {};
  return found->second;
}

}  // namespace assay
