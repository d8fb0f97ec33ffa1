#pragma once

#include "assay/harness/matrix/cell.h"
#include "assay/results/record.h"

namespace assay {

enum class Unmeasured { passes, fails };

/// Sets the status and message of a record whose stages all succeeded, by the cell's expectations. One on an
/// advisory metric, or on an emulator's timing, is mentioned but fails nothing. Any other record is left
/// alone.
void check_expectations(const Cell& cell, CellRecord& record, Unmeasured unmeasured);

}  // namespace assay
