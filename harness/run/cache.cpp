#include "assay/harness/run/cache.h"

#include <algorithm>
#include <system_error>
#include <vector>

#include "assay/harness/installation.h"

namespace assay {
namespace fs = std::filesystem;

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

}  // namespace assay
