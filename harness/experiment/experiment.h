#pragma once

#include <vector>

#include "assay/harness/experiment/finding.h"
#include "assay/harness/experiment/question.h"
#include "assay/harness/run/runner.h"

namespace assay {

/// Whether a cell is measured by the assay-worker under test, and not by a wrapper or a worker of its own.
inline bool needs_model_worker(const Cell& cell) { return cell.has_model() && cell.worker.empty(); }

struct PlannedCell {
  Cell cell;
  BothSides<bool> present = {true, true};  ///< Whether each side's matrix has it.
};

/// The one paired experiment, on which every verdict rests. It exports and scores each cell once, then
/// launches the undecided ones again and again, until each has a verdict or the question's limits are
/// reached. The two runners should share an Instrument and a Device. Throws DeviceFault when retrying does
/// not help.
Comparison run_experiment(const std::vector<PlannedCell>& cells, Runner& base, Runner& head,
                          const Question& question);

}  // namespace assay
