#include "assay/harness/cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <system_error>

#include "assay/harness/installation.h"
#include "assay/harness/supervision/descriptor.h"
#include "assay/results/quantity.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/environment.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

constexpr const char* renewable_folders[] = {"models",   "models/.drafts",      "data",  "repositories",
                                             "matrices", "references/by-build", "vulkan"};

// Another process may be trimming the same folder, so in all of this any file may vanish.

/// What a link points to is someone else's, and does not count.
std::uint64_t bytes_in(const fs::directory_entry& entry) {
  std::error_code vanished;
  if (entry.is_symlink(vanished)) return 0;
  if (!entry.is_directory(vanished)) {
    const std::uint64_t bytes = entry.file_size(vanished);
    return vanished ? 0 : bytes;
  }
  std::uint64_t bytes = 0;
  for (fs::directory_iterator next(entry, vanished), end; next != end; next.increment(vanished))
    bytes += bytes_in(*next);
  return bytes;
}

void add_entries(const fs::path& folder, std::vector<CacheEntry>& entries) {
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    std::error_code vanished;
    const fs::file_time_type used = entry.last_write_time(vanished);
    if (!vanished && !entry.path().filename().string().starts_with('.'))
      entries.push_back({entry.path(), bytes_in(entry), used});
  }
  std::ranges::sort(entries, std::greater(), &CacheEntry::used);
}

/// It is renamed first, so that half of it is never taken for all. What a kill leaves is an entry itself.
bool remove_unless_held(const fs::path& path) {
  const Descriptor entry(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (flock(entry.number(), LOCK_EX | LOCK_NB) != 0) return false;
  const fs::path doomed =
      fs::path(path).replace_extension(path.extension() == ".removed" ? ".gone" : ".removed");
  std::error_code failed;
  fs::rename(path, doomed, failed);
  if (!failed) fs::remove_all(doomed, failed);
  return !failed;
}

std::vector<CacheEntry> trim(const std::vector<CacheEntry>& entries, std::uint64_t limit) {
  std::uint64_t total = total_of(entries);
  std::vector<CacheEntry> removed;
  for (auto oldest = entries.rbegin(); oldest != entries.rend() && total > limit; ++oldest) {
    if (!remove_unless_held(oldest->path)) continue;
    total -= oldest->bytes;
    removed.push_back(*oldest);
  }
  return removed;
}

}  // namespace

std::uint64_t total_of(const std::vector<CacheEntry>& entries) {
  std::uint64_t total = 0;
  for (const CacheEntry& entry : entries) total += entry.bytes;
  return total;
}

fs::path bounded_cache(const std::string& name, std::uint64_t limit) {
  fs::path folder = cache_folder() / name;
  fs::create_directories(folder);
  std::vector<CacheEntry> entries;
  add_entries(folder, entries);
  trim(entries, limit);
  return folder;
}

bool use_cached(const fs::path& file) {
  std::error_code ignored;
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
  return fs::exists(file);
}

void hold_cached(const fs::path& folder) {
  static std::mutex mutex;
  static std::map<fs::path, Descriptor> held;
  Descriptor opened(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  if (flock(opened.number(), LOCK_SH) != 0) return;
  use_cached(folder);
  const std::scoped_lock lock(mutex);
  held[folder] = std::move(opened);
}

std::vector<CacheEntry> renewable_entries() {
  std::vector<CacheEntry> entries;
  for (const char* name : renewable_folders) add_entries(cache_folder() / name, entries);
  return entries;
}

std::uint64_t cache_limit() {
  try {
    return parse_bytes(environment("ASSAY_CACHE_LIMIT", "50GiB"));
  } catch (const std::invalid_argument& error) {
    throw InputError("ASSAY_CACHE_LIMIT: {}", error.what());
  }
}

std::vector<CacheEntry> trim_cache(std::uint64_t limit) { return trim(renewable_entries(), limit); }

}  // namespace assay
