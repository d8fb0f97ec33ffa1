#include "assay/harness/installation.h"

#include <sys/utsname.h>

namespace assay {
namespace fs = std::filesystem;
namespace {

fs::path executable_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

}  // namespace

fs::path worker_executable() { return executable_folder() / "assay-worker"; }
fs::path assay_executable() { return executable_folder() / "assay"; }

fs::path worker_for(const std::string& platform, const fs::path& host_worker) {
  return host_worker.parent_path() / ("assay-worker." + platform);
}

std::set<std::string> built_platforms(const fs::path& host_worker) {
  std::set<std::string> platforms;
  std::error_code no_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(host_worker.parent_path(), no_folder)) {
    const fs::path& file = entry.path();
    const std::string extension = file.extension();
    if (file.stem() == "assay-worker" && extension.find('-') != std::string::npos)
      platforms.insert(extension.substr(1));
  }
  return platforms;
}

std::string host_architecture() {
  utsname names{};
  uname(&names);
  return names.machine;
}

fs::path data_folder() {
  const fs::path folder = executable_folder();
  return (fs::exists(folder / "share/assay") ? folder : folder.parent_path()) / "share/assay";
}

}  // namespace assay
