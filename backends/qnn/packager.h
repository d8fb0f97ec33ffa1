#pragma once

#include "assay/runtime/backend.h"

namespace assay::qnn {

/// The back end's Packager. It compiles one shard at a time, so its memory follows the largest shard.
std::vector<std::string> package(const Program& program, const std::filesystem::path& output,
                                 const Progress& progress);

}  // namespace assay::qnn
