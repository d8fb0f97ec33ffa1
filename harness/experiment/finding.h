#pragma once

#include <array>
#include <limits>
#include <string>
#include <vector>

#include "assay/results/statistics/sequential.h"

namespace assay {

enum Side { base_side, head_side };

template <class T>
using BothSides = std::array<T, 2>;

/// Stands for whether a cell works at all.
inline const Metric status_metric{.name = "status", .deterministic = true};

/// The verdict on one metric of one cell.
struct Finding {
  static constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

  std::string cell;
  Metric metric;
  Judgement judgement;
  double before = unknown;
  double after = unknown;
  std::vector<double> log_ratios;  ///< For a noisy metric, each launch's sample.
  std::string why;                 ///< For people: the failure, or the stage, operation or layer behind it.
  bool advisory = false;
  std::string allowed;  ///< The reason of the allowance that covers it.

  Verdict verdict() const { return judgement.verdict; }
  bool is_status() const { return metric.name == status_metric.name; }
  bool counts() const { return !advisory && allowed.empty(); }
  bool is_regression() const { return counts() && verdict() == Verdict::worse; }
  bool is_undecided() const { return counts() && verdict() == Verdict::inconclusive; }

  /// The effect as after / before - 1, so a slower rate is negative.
  Effect change() const;
  /// Such as "-4.8% [-5.5%, -4.1%]"; empty when nothing was measured.
  std::string change_text() const;
  /// The verdict, and why it does not count if it does not.
  std::string verdict_text() const;
  /// One line with all of the above.
  std::string describe() const;
};

/// Orders regressions by how cheaply and surely they are traced: failures, deterministic metrics, memory,
/// timings; and the largest first within each.
bool traced_before(const Finding& a, const Finding& b);

/// An overall verdict as a headline starts: PASSED, FAILED or INCONCLUSIVE.
std::string_view banner(Verdict verdict);

/// What a paired experiment found.
struct Comparison {
  std::vector<Finding> findings;
  BothSides<std::vector<CellRecord>> records;
  std::vector<std::string> notes;

  /// Worse with any regression, else inconclusive with anything undecided, else the same.
  Verdict verdict() const;
  const Finding* find(const std::string& cell, const std::string& metric) const;
};

}  // namespace assay
