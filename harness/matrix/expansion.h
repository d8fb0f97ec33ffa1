#pragma once

#include <vector>

#include "assay/harness/matrix/declaration.h"

namespace assay {

/// Drops the settings that mean nothing to a cell or have their default, merges the cells that then are
/// equal, and names the rest. Throws InputError on a bad setting, or when two different cells would share a
/// name.
std::vector<Cell> expand(std::vector<Declaration> declarations);

}  // namespace assay
