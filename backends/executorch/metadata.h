#pragma once

#include <string>
#include <vector>

#include "assay/backends/executorch/method.h"
#include "assay/runtime/program/program.h"

namespace assay::pte {

/// A constant method for each fact that ExecuTorch's runners read, and for each key of the user's metadata,
/// which prevails. Adds a note for each key that cannot be a method.
std::vector<Method> metadata_methods(const Manifest& manifest, std::vector<std::string>& notes);

}  // namespace assay::pte
