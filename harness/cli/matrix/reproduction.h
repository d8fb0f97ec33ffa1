#pragma once

#include <string>

#include "assay/harness/matrix/load.h"
#include "assay/results/record.h"

namespace assay {

/// What RunRecord::detail must hold for run_command_for() to know how the matrix was given.
std::string remember_command(const std::string& matrix, const MatrixOptions& options);

/// The shell line that measures one stored cell again.
std::string run_command_for(const RunRecord& run, const CellRecord& cell);

/// The shell line that exports with a stored cell's recipe; empty for a cell that Assay did not export.
std::string export_command_for(const CellRecord& record);

}  // namespace assay
