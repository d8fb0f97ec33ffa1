#include "assay/harness/run/metrics.h"

#include <algorithm>

namespace assay {
namespace {

Aspect aspect_of(const MetricDeclaration& metric) {
  if (metric.unit == "B") return metric.deterministic ? Aspect::size : Aspect::memory;
  const std::string& unit = metric.unit;
  const bool timed = unit == "ns" || unit == "us" || unit == "ms" || unit == "s" || unit.ends_with("/s");
  return timed ? Aspect::speed : Aspect::other;
}

}  // namespace

Metric declared_metric(const std::string& name, const Reply& opened) {
  if (const Metric* own = find_metric(name)) return *own;
  if (name == warmup_metric) return {.name = name, .unit = "ms", .aspect = Aspect::speed, .title = "Warm-up"};
  if (name.starts_with("shard_") && name.ends_with("_ms")) {
    Metric shard = metric_named("slowest_shard_ms");
    shard.name = shard.title = name;
    return shard;
  }
  const auto declared = std::ranges::find(opened.declare, name, &MetricDeclaration::name);
  if (declared == opened.declare.end()) return {.name = name};
  return {.name = name,
          .unit = declared->unit,
          .better = declared->better == "higher" ? Better::higher : Better::lower,
          .aspect = aspect_of(*declared),
          .deterministic = declared->deterministic};
}

}  // namespace assay
