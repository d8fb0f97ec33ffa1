#include "assay/backends/qnn/shard_times.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/backends/qnn/sharding.h"

namespace assay::qnn {

std::map<std::string, double> shard_metrics(std::span<const double> milliseconds, bool is_emulated) {
  std::map<std::string, double> metrics{{"slowest_shard_ms", std::ranges::max(milliseconds)}};
  for (int number = 1; const double ms : milliseconds) metrics[fmt::format("shard_{}_ms", number++)] = ms;
  if (!is_emulated) {
    metrics["late_shards"] = static_cast<double>(
        std::ranges::count_if(milliseconds, [](double ms) { return ms > polling_window_ms; }));
  }
  return metrics;
}

}  // namespace assay::qnn
