#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>

struct zip;

namespace assay {

/// A zip file. Every method throws InputError, naming the file, when it is damaged.
class ZipArchive {
 public:
  struct Extent {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  explicit ZipArchive(const std::filesystem::path& path);

  std::string first_name() const;
  bool has(const std::string& name) const;

  /// A whole entry, checked against its CRC. One longer than `limit` is refused.
  std::string read(const std::string& name, std::size_t limit) const;

  /// Where an entry's bytes lie in the file. A compressed entry is refused.
  Extent locate(const std::string& name) const;

 private:
  std::string read_start(const std::string& name, std::size_t size) const;

  std::string origin_;
  std::FILE* stream_;  // Owned by the archive.
  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

}  // namespace assay
