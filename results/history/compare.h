#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "assay/results/history/history.h"
#include "assay/results/statistics/change_interval.h"
#include "assay/results/store/store.h"

namespace assay {

/// One metric of one cell on the two sides.
struct StoredDifference {
  std::string cell;
  Metric metric;  ///< Named "status" when the cell ended differently, or is on one side only.
  double before = NAN;
  double after = NAN;
  std::optional<ChangeInterval> interval;
  std::string basis;    ///< Of the interval: "runs", "history", "samples", "windows", "exact", or nothing.
  std::string verdict;  ///< "same", "better", "worse", "inconclusive", "unlike", or "emulated".
  std::string note;     ///< What is unlike, or the two statuses.

  /// Whether it looks changed only by the samples within one run.
  bool is_tentative() const { return basis == "samples" && (verdict == "better" || verdict == "worse"); }
};

struct StoredComparison {
  std::string a;  ///< Each side, described.
  std::string b;
  std::vector<std::string> notes;
  std::vector<StoredDifference> differences;
  std::string device_a;  ///< Both are set when the sides are devices.
  std::string device_b;

  /// The cells whose accuracy is not the same on both sides.
  std::vector<std::string> accuracy_differs() const;
};

/// Compares what is stored for two runs, commits or devices, from A to B. A commit pools its runs without
/// uncommitted changes; two devices are compared at the latest commit they share, if there is one.
/// Throws std::invalid_argument when a name means nothing, or the sides share no cell.
StoredComparison compare_stored(const Store& store, const std::string& a, const std::string& b);

/// The first real device of a history, against each other device with which it shares a cell.
std::vector<StoredComparison> compare_devices(const Store& store, const History& history);

/// Without `all`, what moved less than its floor is only counted. Devices are shown side by side, with
/// ratios.
std::string comparison_text(const StoredComparison& comparison, bool all);
std::string comparison_markdown(const StoredComparison& comparison, bool all);
std::string comparison_json(const StoredComparison& comparison);

}  // namespace assay
