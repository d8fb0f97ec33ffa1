#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "assay/runtime/platform/scratch_folder.h"

namespace assay {

/// A folder in the cache, made if need be, from which the files that have gone unused longest are first
/// removed until it holds at most `limit` bytes.
std::filesystem::path bounded_cache(const std::string& name, std::uint64_t limit);

/// Whether a cached file exists. If so, it now counts as just used.
bool use_cached(const std::filesystem::path& file);

}  // namespace assay
