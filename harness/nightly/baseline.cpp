#include <algorithm>

#include "assay/harness/nightly/nightly.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"

namespace assay {

Baseline move_baseline(Store& store, const RunRecord& run, const std::string& reason) {
  if (std::ranges::count(history_kinds, run.kind) == 0) {
    throw InputError("run {} is a {}'s, and no part of history; pin one of `assay run` or `assay nightly`",
                     short_id(run.id), to_string(run.kind));
  }
  if (run.commit.empty() || !run.uncommitted.empty()) {
    throw InputError(
        "run {} did not measure a clean commit, so it could not be built again to confirm an alert",
        short_id(run.id));
  }
  Baseline baseline{
      .matrix = run.matrix, .device = run.device, .run_id = run.id, .reason = reason, .pinned = unix_now()};
  for (const CellRecord& cell : store.cells(run.id)) {
    if (baseline.reference.empty()) baseline.reference = cell.conditions.reference;
  }
  store.transaction([&] {
    pin_baseline(store, baseline);
    for (TrackedAlert& alert : tracked_alerts(store, run.matrix)) {
      const std::optional<RunRecord> raised = store.run_with_id(alert.first_run);
      if (!alert.is_open() || alert.device != run.device || alert.base.empty() || !raised ||
          raised->started > run.started)
        continue;
      alert.state = AlertState::fixed;
      alert.told = false;  // Nothing was mended, so there is nothing to announce.
      save(store, alert);
    }
  });
  return baseline;
}

}  // namespace assay
