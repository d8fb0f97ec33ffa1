#include "assay/backends/coreml/package_folder.h"

#include <algorithm>
#include <random>

#include "assay/runtime/error.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view manifest_path = "Manifest.json";
constexpr std::string_view weights_path = "Data/com.apple.CoreML/weights/weight.bin";

// The identifiers need only differ within the package, so they are fixed, and equal exports are equal files.
constexpr std::string_view manifest = R"({
  "fileFormatVersion": "1.0.0",
  "itemInfoEntries": {
    "7C1B6A52-3E0D-4F57-9A41-5D2B8E6C0A01": {
      "author": "com.apple.CoreML",
      "description": "CoreML Model Specification",
      "name": "model.mlmodel",
      "path": "com.apple.CoreML/model.mlmodel"
    },
    "7C1B6A52-3E0D-4F57-9A41-5D2B8E6C0A02": {
      "author": "com.apple.CoreML",
      "description": "CoreML Model Weights",
      "name": "weights",
      "path": "com.apple.CoreML/weights"
    }
  },
  "rootModelIdentifier": "7C1B6A52-3E0D-4F57-9A41-5D2B8E6C0A01"
}
)";

void require_replaceable(const fs::path& path) {
  if (!fs::exists(path)) return;
  if (!fs::is_directory(path))
    throw InputError("{}: a file is there, and a package is a folder; choose another name", path.string());
  const std::vector<fs::path> own = PackageFolder::files_of(path);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
    if (fs::is_directory(entry.symlink_status()) || entry.path().filename() == ".DS_Store") continue;
    if (std::ranges::count(own, entry.path()) == 0 || !PackageFolder::is_at(path)) {
      throw InputError("{}: replacing it would lose {}; move that away, or choose another name",
                       path.string(), entry.path().lexically_relative(path).string());
    }
  }
}

fs::path without_final_slash(const fs::path& path) { return path.has_filename() ? path : path.parent_path(); }

/// Through any link.
fs::path replaceable_place(const fs::path& path) {
  require_replaceable(path);
  fs::path place = without_final_slash(fs::weakly_canonical(fs::absolute(path)));
  if (!fs::is_directory(place.parent_path()))
    throw InputError("cannot write {}: there is no folder {}", path.string(), place.parent_path().string());
  return place;
}

}  // namespace

PackageFolder::PackageFolder(const fs::path& path)
    : path_(replaceable_place(path)),
      workshop_(path_.parent_path() / fmt::format(".assay-{:08x}.package", std::random_device{}())),
      loose_weights_(workshop_.string() + ".bin"),
      weights_(loose_weights_) {}

fs::path PackageFolder::checked_name(const fs::path& path) {
  fs::path name = without_final_slash(path);
  if (name.extension() == extension) return name;
  throw InputError(
      "{}: a Core ML package's name must end in {}; one that ends in .assay gives its simulation",
      path.string(), extension);
}

bool PackageFolder::is_at(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path / manifest_path, unreadable) && fs::exists(path / model_path, unreadable);
}

std::vector<fs::path> PackageFolder::files_of(const fs::path& path) {
  return {path / manifest_path, path / model_path, path / weights_path};
}

void PackageFolder::assemble(std::string_view model) {
  const fs::path draft = workshop_ / "new";
  fs::create_directories((draft / weights_path).parent_path());
  write_file(draft / manifest_path, manifest);
  write_file(draft / model_path, model);
  weights_.commit();
  fs::rename(loose_weights_, draft / weights_path);
}

std::uint64_t PackageFolder::size_of(const fs::path& path) {
  std::uint64_t bytes = 0;
  for (const fs::path& file : files_of(path)) bytes += InputFile(file).size();
  return bytes;
}

void PackageFolder::commit(std::string_view model) {
  const fs::path earlier = workshop_ / "earlier";
  std::error_code ignored;
  try {
    assemble(model);
    // Something may have arrived there while the weights were being written.
    require_replaceable(path_);
    if (fs::exists(path_)) fs::rename(path_, earlier);
    fs::rename(workshop_ / "new", path_);
  } catch (...) {
    fs::rename(earlier, path_, ignored);
    fs::remove(loose_weights_, ignored);
    if (!fs::exists(earlier, ignored)) fs::remove_all(workshop_, ignored);
    throw;
  }
  fs::remove_all(workshop_, ignored);
}

}  // namespace assay
