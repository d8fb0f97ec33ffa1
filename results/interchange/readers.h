#pragma once

#include "assay/results/interchange/import.h"

namespace assay {

// The readers behind read_import.

std::vector<ImportedRun> read_csv_results(std::string_view text, const ImportOptions& options);
std::vector<ImportedRun> read_json_results(std::string_view text, const ImportOptions& options);

/// Assay's own declaration if the name and any unit agree with it; else one made from them.
Metric imported_metric(const std::string& name, const std::string& unit, std::optional<Better> better);

}  // namespace assay
