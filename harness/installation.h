#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "assay/runtime/platform/cache_folder.h"

namespace assay {

// Where Assay's own files are. They are found from the running executable, so a build tree and an
// installation can both be moved, and no path is compiled in:
//   build tree:    assay, assay-worker, share/assay/
//   installation:  bin/assay, bin/assay-worker, share/assay/

std::filesystem::path worker_executable();
std::filesystem::path assay_executable();

/// Where the worker for a platform such as "linux-aarch64" is, if it was built with `host_worker`.
std::filesystem::path worker_for(const std::string& platform,
                                 const std::filesystem::path& host_worker = worker_executable());

/// The platforms for which there is such a worker, in order.
std::set<std::string> built_platforms(const std::filesystem::path& host_worker = worker_executable());

/// As `uname -m` gives it.
std::string host_architecture();

/// Holds bundled/ (the model and texts), device.sh and include/ (the matrix header).
std::filesystem::path data_folder();

}  // namespace assay
