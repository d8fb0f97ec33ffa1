#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "assay/harness/run/runner.h"
#include "assay/results/store/store.h"

namespace assay {

struct RunOptions {
  /// Goes on with the latest run of this kind, matrix, commit, device and detail, if there is one. A cell is
  /// measured again only if it is missing, or its worker, checkpoint, settings, tokens, limits or
  /// expectations changed.
  bool resume = false;

  /// Asked before each cell. Once it says so, the run ends unfinished. May be empty.
  std::function<bool()> out_of_time;

  /// Told of each cell before and after it is measured. May be empty.
  std::function<void(const Cell& cell, std::size_t index)> starting;
  std::function<void(const CellRecord& record, std::size_t index, bool resumed)> finished;
};

struct MatrixRun {
  RunRecord run;
  std::vector<CellRecord> cells;  ///< In the matrix's order.
};

/// Measures every cell, storing each as it ends. `run` says what is being measured; see describe_run().
MatrixRun run_matrix(const Matrix& matrix, Runner& runner, Store& store, RunRecord run,
                     const RunOptions& options = {});

}  // namespace assay
