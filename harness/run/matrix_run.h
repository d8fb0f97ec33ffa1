#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "assay/harness/run/lanes.h"
#include "assay/results/store/store.h"

namespace assay {

struct RunOptions {
  /// Goes on with each device's latest run of this kind, matrix, commit and detail, if there is one. A cell
  /// is measured again only if it is missing, or its worker, checkpoint, settings, tokens, limits or
  /// expectations changed.
  bool resume = false;

  /// Asked before each cell. Once it says so, the run ends unfinished. May be empty.
  std::function<bool()> out_of_time;

  /// Told of each cell before and after it is measured, by one thread at a time. May be empty.
  std::function<void(const Cell& cell)> starting;
  std::function<void(const CellRecord& record, bool resumed)> finished;

  Executor executor = measure_lanes;
};

/// One device's run.
struct MatrixRun {
  RunRecord run;
  std::vector<CellRecord> cells;    ///< Those that were measured, in the matrix's order.
  std::size_t missing = 0;          ///< How many were not.
  std::vector<std::string> faults;  ///< Of the infrastructure.
};

/// Measures every cell, storing each as it ends, in one run for each of the matrix's devices. `run` says what
/// is being measured, as on this machine; see describe_run().
std::vector<MatrixRun> run_matrix(const Matrix& matrix, Runner& runner, Store& store, const RunRecord& run,
                                  const RunOptions& options = {});

}  // namespace assay
