#pragma once

#include <string>
#include <vector>

#include "assay/results/record.h"

namespace assay {

/// The names of the cells that two plain runs cannot clear, such as those that only one of them has. Their
/// timings were taken hours apart, so this only chooses what the paired experiment looks at, and errs towards
/// suspicion.
std::vector<std::string> suspect_cells(const std::vector<CellRecord>& earlier,
                                       const std::vector<CellRecord>& tonight);

}  // namespace assay
