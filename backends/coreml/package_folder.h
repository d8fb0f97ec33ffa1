#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "assay/runtime/platform/file.h"

namespace assay {

/// An .mlpackage that appears under its name, whole, on commit(). Until then nothing has a name on disk.
class PackageFolder {
 public:
  static constexpr std::string_view extension = ".mlpackage";
  static constexpr std::string_view model_path = "Data/com.apple.CoreML/model.mlmodel";

  /// Throws InputError when the place cannot be written, or holds anything but an earlier package.
  explicit PackageFolder(const std::filesystem::path& path);

  /// Without a final slash. Throws InputError unless it ends in the extension, by which alone Core ML knows
  /// it.
  static std::filesystem::path checked_name(const std::filesystem::path& path);

  /// Whether it is a folder with a package's manifest and model.
  static bool is_at(const std::filesystem::path& path);

  /// The files that make up a package at that place.
  static std::vector<std::filesystem::path> files_of(const std::filesystem::path& path);

  /// Their total size. Throws InputError when one is missing.
  static std::uint64_t size_of(const std::filesystem::path& path);

  const OutputFile& weights() const { return weights_; }
  void commit(std::string_view model);

 private:
  void assemble(std::string_view model);

  std::filesystem::path path_;
  std::filesystem::path workshop_;  ///< A hidden folder beside it, which exists only during commit().
  std::filesystem::path loose_weights_;
  OutputFile weights_;
};

}  // namespace assay
