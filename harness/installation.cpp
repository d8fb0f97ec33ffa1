#include "assay/harness/installation.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

fs::path executable_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

}  // namespace

fs::path worker_executable() { return executable_folder() / "assay-worker"; }

fs::path data_folder() {
  const fs::path folder = executable_folder();
  return (fs::exists(folder / "share/assay") ? folder : folder.parent_path()) / "share/assay";
}

}  // namespace assay
