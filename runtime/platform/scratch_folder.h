#pragma once

#include <filesystem>
#include <memory>

namespace assay {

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
  std::shared_ptr<void> claim_;
};

}  // namespace assay
