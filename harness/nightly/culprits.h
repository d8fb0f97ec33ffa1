#pragma once

#include <vector>

#include "assay/harness/experiment/lab.h"
#include "assay/harness/nightly/alert_book.h"

namespace assay {

/// Bisects the open alerts that have not been searched, cheapest first. Each culprit is then tried on the
/// other alerts, so that a cause which many cells share is searched for once. Returns what it could not
/// finish.
std::vector<std::string> find_culprits(Lab& lab, const Commit& head, const Question& question,
                                       std::vector<TrackedAlert>& alerts);

}  // namespace assay
