#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "assay/results/history/history.h"
#include "assay/results/table.h"

namespace assay {

/// A lasting change of one metric in one cell. Its numbers are indices into a History.
struct ChangePoint {
  std::uint32_t cell = 0;
  std::uint32_t metric = 0;
  std::uint32_t previous_run = 0;  ///< The last at the old level.
  std::uint32_t run = 0;           ///< The first at the new level.
  double before = 0;
  double after = 0;
};

/// Oldest first. Runs with uncommitted changes and emulators' timings are left out, and a series is split
/// wherever its conditions are unlike, so neither a local experiment nor a new OS is blamed on a commit.
std::vector<ChangePoint> find_changes(const History& history);

/// For each of a cell's entries, a number that is shared by the entries whose values of `metric` compare.
std::vector<std::uint32_t> like_groups(const History& history, const CellHistory& cell, const Metric& metric);

bool is_regression(const History& history, const ChangePoint& change);

Table changes_table(const History& history, const std::vector<ChangePoint>& changes);
std::string changes_json(const History& history, const std::vector<ChangePoint>& changes);

}  // namespace assay
