#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "assay/runtime/platform/scratch_folder.h"

// Keeps Assay's caches within their sizes. What has gone unused for longest goes first.
namespace assay {

/// A file or folder that is kept or removed whole.
struct CacheEntry {
  std::filesystem::path path;
  std::uint64_t bytes = 0;
  std::filesystem::file_time_type used;
};

std::uint64_t total_of(const std::vector<CacheEntry>& entries);

/// A folder of files in the cache, made if need be, and first trimmed to `limit` bytes.
std::filesystem::path bounded_cache(const std::string& name, std::uint64_t limit);

/// Whether a cached file exists. If so, it now counts as just used.
bool use_cached(const std::filesystem::path& file);

/// Counts a cached folder as just used, and keeps every Assay from removing it until this process ends.
/// Does nothing if it is not there.
void hold_cached(const std::filesystem::path& folder);

/// All that can be had again as it was, such as models and builds, the latest used first. The references of
/// history are not among them, nor the tools that the scripts install.
std::vector<CacheEntry> renewable_entries();

/// For those together: $ASSAY_CACHE_LIMIT, or 50 GiB.
std::uint64_t cache_limit();

/// Removes renewable entries until they fit, except those that are held. Returns what it removed.
std::vector<CacheEntry> trim_cache(std::uint64_t limit);

}  // namespace assay
