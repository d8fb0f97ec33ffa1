#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "assay/harness/experiment/lab.h"

namespace assay {

struct GateOptions {
  std::string base;
  std::string head;  ///< Empty for the working tree.
  Question question;
  std::vector<std::filesystem::path>
      outputs;  ///< Files that the gate writes, which are no part of the change.
};

struct GateResult {
  std::string matrix;
  Commit base;  ///< The merge base.
  Commit head;
  Comparison comparison;
  std::string run_id;
  double seconds = 0;
};

/// Compares a change with its merge base. A head that does not build is a regression, and a base that does
/// not is inconclusive; both are findings of the cell "build".
GateResult run_gate(Lab& lab, GateOptions options);

/// How much more the latest gate in the store says that the metric may cost in the matching cells: the top of
/// its interval and a margin. Nothing if that gate found no such change.
std::optional<double> measured_bound(const Store& store, const std::string& filter,
                                     const std::string& metric);

}  // namespace assay
