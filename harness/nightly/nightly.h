#pragma once

#include <string>
#include <vector>

#include "assay/harness/experiment/lab.h"
#include "assay/harness/nightly/alert_book.h"

namespace assay {

struct NightlyOptions {
  std::string head = "HEAD";
  Question question;  ///< Its floor and deadline apply.
  bool resume = false;
  std::string on_alert;  ///< A shell line; may be empty.
};

struct NightlyResult {
  Commit head;
  std::string matrix;
  std::string run_id;
  std::size_t cells = 0;
  std::vector<TrackedAlert> alerts;     ///< Those that are open, and those fixed tonight.
  std::vector<std::string> unfinished;  ///< What could not be decided or done.
  std::vector<std::string> notes;

  /// Worse with an open alert that is not muted, else inconclusive with anything unfinished.
  Verdict verdict() const;
};

/// Measures a commit into history, confirms what looks worse than last night or than the pinned baseline,
/// bisects it, and tells of it. Each step is stored as it ends, so the next night takes up what is left.
NightlyResult run_nightly(Lab& lab, const NightlyOptions& options);

/// Pins a run as the baseline of its matrix and device. That accepts how things stand, so it closes the open
/// alerts that the run already had. Throws InputError for a run that cannot be built again.
Baseline move_baseline(Store& store, const RunRecord& run, const std::string& reason);

}  // namespace assay
