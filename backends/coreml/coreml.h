#pragma once

#include <filesystem>

#include "assay/runtime/backend.h"

namespace assay {

/// Writes an .mlpackage for Apple's Core ML. It runs only that package's simulation, on the CPU.
extern const Backend coreml_backend;

/// What export stored for a package's runner: the recipe, the iOS target, the compute units and the special
/// ids. Throws InputError when the folder is not a package, or this build cannot read one.
Settings coreml_metadata(const std::filesystem::path& package);

}  // namespace assay
