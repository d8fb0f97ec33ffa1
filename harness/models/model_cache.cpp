#include "assay/harness/models/model_cache.h"

#include <sys/file.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <system_error>

#include "assay/exporters/checkpoint/weight_files.h"
#include "assay/harness/cache.h"
#include "assay/harness/installation.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

using Lock = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

fs::path models_folder() { return cache_folder() / "models"; }

Lock lock_file(const fs::path& file) {
  const auto failure = [&] { return std::system_error(errno, std::generic_category(), file.string()); };
  Lock lock(std::fopen(file.c_str(), "ae"), std::fclose);
  if (!lock) throw failure();
  if (flock(fileno(lock.get()), LOCK_EX | LOCK_NB) == 0) return lock;
  fmt::print(stderr, "Waiting for another process to finish {}\n", file.filename().string());
  if (flock(fileno(lock.get()), LOCK_EX) != 0) throw failure();
  return lock;
}

}  // namespace

bool holds_whole_model(const fs::path& folder) {
  const auto exists = [](const fs::path& file) { return fs::exists(file); };
  try {
    return exists(folder / "config.json") && std::ranges::all_of(find_weight_files(folder).shards, exists);
  } catch (const InputError&) {
    return false;
  }
}

std::optional<fs::path> find_cached_model(const std::string& name) {
  const fs::path folder = models_folder() / name;
  hold_cached(folder);
  return holds_whole_model(folder) ? std::optional(folder) : std::nullopt;
}

fs::path cache_model(const std::string& name, const std::function<void(const fs::path& draft)>& fill) {
  fs::path folder = models_folder() / name;
  if (find_cached_model(name)) return folder;
  const std::uint64_t limit = cache_limit();

  fs::create_directories(models_folder() / ".locks");
  const Lock lock = lock_file(models_folder() / ".locks" / name);
  if (find_cached_model(name)) return folder;

  const fs::path draft = models_folder() / ".drafts" / name;
  fs::create_directories(draft);
  hold_cached(draft);
  fill(draft);
  fs::remove_all(folder);  // Whatever is there has lost a file.
  fs::rename(draft, folder);
  trim_cache(limit);
  return folder;
}

fs::path cache_file(const std::string& name, const std::function<void(const fs::path& draft)>& fill) {
  const fs::path folder = cache_folder() / "data";
  fs::path file = folder / name;
  if (use_cached(file)) return file;

  fs::create_directories(folder / ".locks");
  const Lock lock = lock_file(folder / ".locks" / name);
  if (fs::exists(file)) return file;

  const fs::path draft = folder / (name + ".draft");
  fill(draft);
  fs::rename(draft, file);
  return file;
}

}  // namespace assay
