#include "assay/harness/run/cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "assay/harness/installation.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

/// Holds a lock on the folder, unless it could not be had.
Descriptor lock_folder(const fs::path& folder, int mode) {
  Descriptor opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return flock(opened.number(), mode) == 0 ? std::move(opened) : Descriptor();
}

}  // namespace

fs::path bounded_cache(const std::string& name, std::uint64_t limit) {
  struct Entry {
    fs::file_time_type used;
    std::uint64_t bytes;
    fs::path path;
  };
  fs::path folder = cache_folder() / name;
  fs::create_directories(folder);

  // Another process may be trimming the same folder, so any file may vanish.
  std::error_code vanished;
  std::vector<Entry> entries;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    Entry entry{file.last_write_time(vanished), file.file_size(vanished), file.path()};
    if (!vanished) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  std::uint64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > limit) fs::remove(entry.path, vanished);
  }
  return folder;
}

bool use_cached(const fs::path& file) {
  std::error_code ignored;
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
  return fs::exists(file);
}

// A live folder is locked by its owner. The parent's lock covers the moment between making one and locking
// it.
ScratchFolder::ScratchFolder() {
  const fs::path parent = cache_folder() / "scratch";
  fs::create_directories(parent);
  const Descriptor turn = lock_folder(parent, LOCK_EX);
  for (const fs::directory_entry& folder : fs::directory_iterator(parent)) {
    std::error_code ignored;
    if (turn.is_open() && lock_folder(folder, LOCK_EX | LOCK_NB).is_open()) fs::remove_all(folder, ignored);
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
