#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace assay {

/// A file, or some entries of a folder, on its way to a device.
struct Parcel {
  std::filesystem::path source;
  std::string name;                  ///< Of the file or folder on the device.
  std::vector<std::string> entries;  ///< Empty for a file.
  std::uint64_t bytes = 0;
  std::string object;  ///< A hash of its name and content, a dash, and `bytes`.
};

// Both hash a file only when it has changed since this process last did.

Parcel parcel_of(const std::filesystem::path& file_or_folder);

/// Leaves out any .git. Throws InputError for an entry that is missing or outside `root`.
Parcel parcel_of(const std::filesystem::path& root, const std::vector<std::string>& entries);

/// Whether a path is relative, and stays inside the folder that it starts from.
bool stays_inside(const std::filesystem::path& path);

}  // namespace assay
