#pragma once

#include <filesystem>

#include "assay/runtime/platform/cache_folder.h"

namespace assay {

// Where Assay's own files are. They are found from the running executable, so a build tree and an
// installation can both be moved, and no path is compiled in:
//   build tree:    assay, assay-worker, share/assay/
//   installation:  bin/assay, bin/assay-worker, share/assay/

std::filesystem::path worker_executable();

/// Holds bundled/ (the model and texts) and include/ (the matrix header).
std::filesystem::path data_folder();

}  // namespace assay
