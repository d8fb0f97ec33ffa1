#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "assay/harness/experiment/finding.h"
#include "assay/results/store/triage.h"

namespace assay {

/// An alert, with what nightly keeps in its detail.
struct TrackedAlert : Alert {
  std::string base;       ///< The commit than which the cell is worse; empty when it fails at any.
  bool searched = false;  ///< A bisection has ended, with or without a culprit.
  bool told = false;      ///< --on-alert has heard of it, and not yet that it is fixed.

  bool is_open() const { return state != AlertState::fixed; }
  bool is_muted() const { return muted_until > unix_now(); }
  void set_measurements(const Finding& finding);
  std::string change_text() const;
};

/// Oldest first; of every matrix when `matrix` is empty.
std::vector<TrackedAlert> tracked_alerts(const Store& store, const std::string& matrix);
void save(Store& store, TrackedAlert& alert);

/// Alerts in the same state with the same culprit. One with no culprit is grouped with its own cell's others.
std::vector<std::vector<TrackedAlert>> group_by_cause(const std::vector<TrackedAlert>& alerts);

/// One line for a group, such as "new: 3 regressions from 0123456789 (Fuse the norm)".
std::string headline(const std::vector<TrackedAlert>& group);

void to_json(nlohmann::ordered_json& json, const TrackedAlert& alert);

/// Runs a shell line for each group of unmuted alerts that are new, or fixed, since it last succeeded. It
/// reads the group as JSON, and has the headline in $ASSAY_ALERT. Returns the failures, for people.
std::vector<std::string> tell_of_alerts(Store& store, const std::string& matrix, const std::string& device,
                                        const std::string& command);

}  // namespace assay
