#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "assay/harness/supervision/descriptor.h"

namespace assay {

/// A folder in the cache, made if need be, from which the files that have gone unused longest are first
/// removed until it holds at most `limit` bytes.
std::filesystem::path bounded_cache(const std::string& name, std::uint64_t limit);

/// Whether a cached file exists. If so, it now counts as just used.
bool use_cached(const std::filesystem::path& file);

/// A private folder in the cache, which is on disk where /tmp may be memory. It is removed with this object,
/// or if the process is killed, when any process next makes one.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  Descriptor claim_;
};

}  // namespace assay
