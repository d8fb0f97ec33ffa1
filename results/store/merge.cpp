#include "assay/results/store/merge.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "assay/results/store/query.h"
#include "assay/results/store/triage.h"

namespace assay {
namespace {

/// A copy of a run that was finished later has been resumed since, so its results replace the older ones.
void merge_run(Store& store, const Store& other, const RunRecord& run, MergeCounts& counts) {
  const std::optional<RunRecord> known = store.run_with_id(run.id);
  const bool is_newer = !known || run.finished > known->finished;
  if (!known) store.begin_run(run);
  if (known && is_newer) store.finish_run(run.id, run.finished);
  if (is_newer) ++counts.runs;

  std::map<std::pair<std::string, std::string>, std::pair<std::string, CellStatus>> stored;
  for (const CellRecord& cell : store.cells(run.id))
    stored[{cell.identity(), cell.conditions.device}] = {cell.resume_key, cell.status};
  std::vector<CellRecord> cells = other.cells(run.id);
  std::erase_if(cells, [&](const CellRecord& cell) {
    const auto twin = stored.find({cell.identity(), cell.conditions.device});
    return twin != stored.end() && (!is_newer || twin->second == std::pair(cell.resume_key, cell.status));
  });
  store.add_cells(run.id, cells);
  counts.cells += std::ssize(cells);
}

void merge_baselines(Store& store, const Store& other, MergeCounts& counts) {
  const std::vector<Baseline> known = baseline_log(store);
  for (const Baseline& pin : baseline_log(other)) {
    if (std::ranges::count(known, pin) > 0) continue;
    pin_baseline(store, pin);
    ++counts.triage;
  }
}

/// Of two copies of an alert, the one that a later run has seen holds, and then the one with a culprit.
void merge_alerts(Store& store, const Store& other, MergeCounts& counts) {
  const auto key = [](const Alert& alert) {
    return std::tuple(alert.first_run, alert.cell, alert.metric, alert.matrix, alert.device);
  };
  const auto progress = [&](const Alert& alert) {
    return std::pair(store.run_with_id(alert.last_run).value_or(RunRecord{}).started, !alert.culprit.empty());
  };
  const std::vector<Alert> known = alerts(store);
  for (Alert alert : alerts(other)) {
    const auto twin = std::ranges::find(known, key(alert), key);
    if (twin != known.end() && progress(alert) <= progress(*twin)) continue;
    alert.id = twin != known.end() ? twin->id : 0;
    if (twin != known.end()) alert.muted_until = std::max(alert.muted_until, twin->muted_until);
    save_alert(store, alert);
    ++counts.triage;
  }
}

void merge_probes(Store& store, const Store& other, MergeCounts& counts) {
  const auto searches =
      Query(other, "SELECT DISTINCT search FROM probes").all([](Query& row) { return row.text(); });
  for (const std::string& search : searches) {
    const std::vector<ProbeRecord> known = probes(store, search);
    for (const ProbeRecord& probe : probes(other, search)) {
      if (std::ranges::count(known, probe) > 0) continue;
      add_probe(store, probe);
      ++counts.triage;
    }
  }
}

}  // namespace

MergeCounts merge(Store& store, std::span<const Store> others) {
  MergeCounts counts;
  store.transaction([&] {
    for (const Store& other : others) {
      const std::vector<RunRecord> newest_first = other.runs();
      for (const RunRecord& run : newest_first | std::views::reverse) merge_run(store, other, run, counts);
      merge_baselines(store, other, counts);
      merge_alerts(store, other, counts);
      merge_probes(store, other, counts);
    }
  });
  return counts;
}

}  // namespace assay
