#include "assay/harness/nightly/suspects.h"

#include <algorithm>

#include "assay/harness/experiment/series.h"

namespace assay {
namespace {

bool may_be_worse(const Measurement& before, const Measurement& after) {
  Metric metric = after.metric;
  double best = before.value;
  double worst = after.value;
  if (!metric.deterministic) {
    for (const double sample : before.samples) best = metric.worse(sample, best) ? sample : best;
    for (const double sample : after.samples) worst = metric.worse(worst, sample) ? sample : worst;
    if (metric.aspect == Aspect::speed && after.samples.size() < 2) metric.floor = screened_time_floor;
  }
  return metric.worse(best, worst) && metric.differs(best, worst);
}

bool is_suspect(const CellRecord& earlier, const CellRecord& tonight) {
  if (tonight.status != earlier.status && tonight.status != CellStatus::ok) return true;
  return std::ranges::any_of(earlier.measurements, [&](const Measurement& before) {
    if (before.metric.name == "warmup_ms" || is_emulated_timing(before.metric, tonight.conditions))
      return false;
    const Measurement* after = tonight.find(before.metric.name);
    return after == nullptr || !unlike(before.metric, earlier.conditions, tonight.conditions).empty() ||
           may_be_worse(before, *after);
  });
}

}  // namespace

std::vector<std::string> suspect_cells(const std::vector<CellRecord>& earlier,
                                       const std::vector<CellRecord>& tonight) {
  std::vector<std::string> names;
  for (const CellRecord& before : earlier) {
    const auto after = std::ranges::find(tonight, before.identity(), &CellRecord::identity);
    if (after == tonight.end()) {
      names.push_back(before.name);
    } else if (is_suspect(before, *after)) {
      names.push_back(after->name);
    }
  }
  for (const CellRecord& after : tonight) {
    if (std::ranges::count(earlier, after.identity(), &CellRecord::identity) == 0)
      names.push_back(after.name);
  }
  return names;
}

}  // namespace assay
