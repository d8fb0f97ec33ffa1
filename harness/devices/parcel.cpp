#include "assay/harness/devices/parcel.h"

#include <sys/stat.h>

#include <map>
#include <mutex>
#include <set>

#include "assay/runtime/error.h"
#include "assay/runtime/hash.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

std::string remembered_hash(const fs::path& file) {
  static std::mutex mutex;
  static std::map<std::string, std::string> hashes;
  struct stat status{};
  stat(file.c_str(), &status);
  const std::string key = fmt::format("{} {} {} {}.{}", file.string(), status.st_ino, status.st_size,
                                      status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  const std::scoped_lock lock(mutex);
  std::string& hash = hashes[key];
  if (hash.empty()) hash = hash_of_file(file);
  return hash;
}

/// Adds to `listing` all that tells one content from another.
void describe(const fs::path& path, const fs::path& relative, Parcel& parcel, std::string& listing) {
  const fs::file_status status = fs::symlink_status(path);
  listing += relative.string() + '\0';
  if (fs::is_symlink(status)) {
    listing += fs::read_symlink(path).string() + '\0';
  } else if (fs::is_regular_file(status)) {
    const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
    listing += remembered_hash(path) + (executable ? 'x' : '-');
    parcel.bytes += fs::file_size(path);
  } else if (fs::is_directory(status)) {
    for (const fs::path& child : std::set<fs::path>(fs::directory_iterator(path), {})) {
      if (child.filename() != ".git") describe(child, relative / child.filename(), parcel, listing);
    }
  }
}

Parcel sealed(Parcel parcel) {
  std::string listing = parcel.name + '\0';
  if (parcel.entries.empty()) describe(parcel.source, "", parcel, listing);
  for (const std::string& entry : parcel.entries) describe(parcel.source / entry, entry, parcel, listing);
  parcel.object = fmt::format("{}-{}", hash_of(listing), parcel.bytes);
  return parcel;
}

}  // namespace

bool stays_inside(const fs::path& path) {
  return !path.empty() && path.is_relative() && *path.lexically_normal().begin() != "..";
}

Parcel parcel_of(const fs::path& file_or_folder) {
  if (!fs::exists(file_or_folder)) throw InputError("{} does not exist", file_or_folder.string());
  Parcel parcel{.source = fs::canonical(file_or_folder), .name = file_or_folder.filename()};
  if (fs::is_directory(parcel.source)) parcel.entries = {"."};
  return sealed(parcel);
}

Parcel parcel_of(const fs::path& root, const std::vector<std::string>& entries) {
  for (const std::string& entry : entries) {
    if (!stays_inside(entry) || !fs::exists(root / entry))
      throw InputError("{} cannot be sent to a device: it is not in {}", entry, root.string());
  }
  return sealed({.source = root, .name = "files", .entries = entries});
}

}  // namespace assay
