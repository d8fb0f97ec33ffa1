#include "assay/runtime/platform/cache_folder.h"

#include "assay/runtime/error.h"
#include "assay/runtime/platform/environment.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

fs::path from_environment(const char* name) {
  const std::string value = environment(name);
  return value.empty() ? fs::path() : fs::absolute(value);
}

}  // namespace

fs::path tools_folder() {
  if (const fs::path shared = from_environment("XDG_CACHE_HOME"); !shared.empty()) return shared / "assay";
  if (const fs::path home = from_environment("HOME"); !home.empty()) return home / ".cache/assay";
  return {};
}

fs::path cache_folder() {
  if (fs::path own = from_environment("ASSAY_CACHE"); !own.empty()) return own;
  if (fs::path usual = tools_folder(); !usual.empty()) return usual;
  throw InputError("HOME is not set; set ASSAY_CACHE to a folder for Assay's caches");
}

}  // namespace assay
