#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "assay/results/record.h"
#include "assay/results/table.h"

namespace assay {

/// The names of the formats, separated by commas.
std::string format_names();

/// A run in the format of that name. Throws std::invalid_argument, listing the names, for any other.
std::string format_run(std::string_view format, const RunRecord& run, const std::vector<CellRecord>& cells);

/// One row a cell, with a column for each metric that any has.
Table cells_table(const std::vector<CellRecord>& cells);

/// "nightly on host at 3f2a9c1b07 (Fix RoPE), 2027-01-31 04:05 UTC, run 8c1d22aa-9".
std::string describe_run(const RunRecord& run);

Table runs_table(const std::vector<RunRecord>& runs);
std::string runs_json(const std::vector<RunRecord>& runs);

}  // namespace assay
