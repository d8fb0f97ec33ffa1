#include "assay/harness/installation.h"

#include <cstdlib>

#include "assay/runtime/error.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

fs::path executable_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

fs::path from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? fs::absolute(value) : fs::path();
}

}  // namespace

fs::path worker_executable() { return executable_folder() / "assay-worker"; }

fs::path data_folder() {
  const fs::path folder = executable_folder();
  return (fs::exists(folder / "share/assay") ? folder : folder.parent_path()) / "share/assay";
}

fs::path cache_folder() {
  if (fs::path own = from_environment("ASSAY_CACHE"); !own.empty()) return own;
  if (const fs::path shared = from_environment("XDG_CACHE_HOME"); !shared.empty()) return shared / "assay";
  if (const fs::path home = from_environment("HOME"); !home.empty()) return home / ".cache/assay";
  throw InputError("HOME is not set; set ASSAY_CACHE to a folder for Assay's caches");
}

}  // namespace assay
