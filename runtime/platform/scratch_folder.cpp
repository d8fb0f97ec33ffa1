#include "assay/runtime/platform/scratch_folder.h"

#include <dirent.h>
#include <sys/file.h>

#include <cstdlib>
#include <system_error>

#include "assay/runtime/platform/cache_folder.h"
#include "assay/runtime/platform/environment.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

/// Holds a lock on the folder, or is null when it could not be had.
std::shared_ptr<void> lock_folder(const fs::path& folder, int mode) {
  std::unique_ptr<DIR, int (*)(DIR*)> opened(opendir(folder.c_str()), closedir);
  if (!opened || flock(dirfd(opened.get()), mode) != 0) return nullptr;
  return opened;
}

}  // namespace

// A live folder is locked by its owner. The parent's lock covers the moment between making one and locking
// it.
ScratchFolder::ScratchFolder() {
  // Slurm's nodes share a cache, but a network file system does not share a folder's lock.
  const std::string node = environment("SLURMD_NODENAME");
  const fs::path parent = cache_folder() / (node.empty() ? "scratch" : "scratch." + node);
  fs::create_directories(parent);
  const auto turn = lock_folder(parent, LOCK_EX);
  for (const fs::directory_entry& folder : fs::directory_iterator(parent)) {
    std::error_code ignored;
    if (turn && lock_folder(folder, LOCK_EX | LOCK_NB)) fs::remove_all(folder, ignored);
  }

  std::string name = parent / "XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot make a folder in " + parent.string());
  }
  path_ = name;
  claim_ = lock_folder(path_, LOCK_EX);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace assay
