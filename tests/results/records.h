#pragma once

#include <string>
#include <vector>

#include "assay/results/store/store.h"

namespace assay {

/// A good cell with one measurement of one of Assay's own metrics.
inline CellRecord cell_with(const std::string& name, const std::string& metric, double value,
                            std::vector<double> samples = {}) {
  return {.name = name, .measurements = {{metric_named(metric), value, std::move(samples)}}};
}

/// The run of night number `night`, at commit "c<night>".
inline RunRecord night_run(int night) {
  const UnixTime time = 1'800'000'000 + night * UnixTime{86'400};
  return {.kind = RunKind::nightly,
          .matrix = "nightly",
          .started = time + 3600,
          .commit = "c" + std::to_string(night),
          .commit_time = time,
          .device = "host",
          .os = "Linux 6.1"};
}

/// Stores a finished run, and returns its id.
inline std::string store_run(Store& store, const RunRecord& run, const std::vector<CellRecord>& cells) {
  std::string id;
  store.transaction([&] {
    id = store.begin_run(run).id;
    for (const CellRecord& cell : cells) store.add_cell(id, cell);
    store.finish_run(id);
  });
  return id;
}

}  // namespace assay
