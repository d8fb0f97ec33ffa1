#pragma once

#include <string>
#include <vector>

#include "assay/results/record.h"

namespace assay {

// The JSON formats behind format_run. docs/history.md says how each maps Assay's metrics.

std::string assay_json(const RunRecord& run, const std::vector<CellRecord>& cells);
std::string google_benchmark_json(const RunRecord& run, const std::vector<CellRecord>& cells);
std::string bencher_json(const RunRecord& run, const std::vector<CellRecord>& cells);
std::string pytorch_json(const RunRecord& run, const std::vector<CellRecord>& cells);

/// github-action-benchmark takes one direction a file, so each of these holds part of the metrics.
std::string github_action_smaller_json(const RunRecord& run, const std::vector<CellRecord>& cells);
std::string github_action_bigger_json(const RunRecord& run, const std::vector<CellRecord>& cells);

/// A cell's name, after its device when that is not the run's own.
std::string name_in_run(const RunRecord& run, const CellRecord& cell);

}  // namespace assay
