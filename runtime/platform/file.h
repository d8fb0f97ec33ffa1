#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace assay {

/// A regular file open for reading from any thread. Reading leaves nothing resident in this process.
class InputFile {
 public:
  /// Throws InputError when the file is missing, unreadable, a folder or a Git LFS pointer.
  explicit InputFile(std::filesystem::path path);
  InputFile(InputFile&& other) noexcept;
  InputFile& operator=(InputFile&&) = delete;
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }
  int descriptor() const { return descriptor_; }

  /// Fills `bytes`, or throws InputError with the expected and actual size.
  void read(std::uint64_t offset, std::span<std::byte> bytes) const;
  std::string read(std::uint64_t offset, std::size_t size) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  std::uint64_t size_ = 0;
};

/// A file that appears under its name, whole, on commit(). Until then a file of that name is untouched,
/// and nothing is left behind if the writer fails or is killed.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// May be called from several threads. Throws std::system_error, for instance on a full disk.
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void commit();

  /// Where what has been written can be read until commit().
  std::filesystem::path draft() const;

 private:
  std::filesystem::path path_;
  std::filesystem::path draft_;
  int descriptor_ = -1;
  bool unnamed_ = false;
};

constexpr std::size_t default_file_limit = std::size_t{256} << 20;

/// A whole file or pipe; one longer than `limit` is refused.
std::string read_file(const std::filesystem::path& path, std::size_t limit = default_file_limit);

/// A UTF-8 text file without its byte-order mark and with "\n" line ends. Other encodings are refused.
std::string read_text(const std::filesystem::path& path, std::size_t limit = default_file_limit);

/// Replaces a file atomically.
void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace assay
