#include "assay/runtime/platform/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unicode/utf8.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <random>
#include <system_error>
#include <utility>

#include "assay/runtime/error.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view lfs_signature = "version https://git-lfs.github.com/spec/";

InputError lfs_pointer(const fs::path& path) {
  return InputError("{}: this is a Git LFS pointer, not the file itself; run `git lfs pull`", path.string());
}

InputError system_refusal(const fs::path& path, int code = errno) {
  return InputError("{}: {}", path.string(), std::strerror(code));
}

[[noreturn]] void write_failed(const fs::path& path) {
  throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
}

}  // namespace

InputFile::InputFile(fs::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) throw system_refusal(path_);
  try {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0) throw system_refusal(path_);
    if (S_ISDIR(status.st_mode)) throw system_refusal(path_, EISDIR);
    if (!S_ISREG(status.st_mode)) throw InputError("{}: not a regular file", path_.string());
    size_ = status.st_size;
    if (size_ > lfs_signature.size() && read(0, lfs_signature.size()) == lfs_signature)
      throw lfs_pointer(path_);
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

InputFile::InputFile(InputFile&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)), size_(other.size_) {}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pread(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw system_refusal(path_);
    if (count == 0) {
      throw InputError("{}: the file is cut short: expected at least {} bytes, found {}", path_.string(),
                       offset + bytes.size(), size_);
    }
    done += count;
  }
}

std::string InputFile::read(std::uint64_t offset, std::size_t size) const {
  // One byte past the end is enough to fail, so a damaged length never becomes a huge allocation.
  if (size > size_) read(std::max<std::uint64_t>(size_, size - 1), 1);
  std::string bytes(size, '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  if (fs::exists(path_)) {
    if (!fs::is_regular_file(path_)) throw InputError("{}: not a regular file", path_.string());
    path_ = fs::canonical(path_);
  }
  const fs::path folder = fs::absolute(path_).parent_path();
  draft_ = folder / fmt::format(".assay-{:08x}.part", std::random_device{}());
#ifdef O_TMPFILE
  descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  unnamed_ = descriptor_ >= 0;
#endif
  if (!unnamed_) descriptor_ = open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor_ < 0 && (errno == ENOSPC || errno == EDQUOT)) write_failed(path_);
  if (descriptor_ < 0) throw InputError("cannot write {}: {}", path_.string(), std::strerror(errno));
}

OutputFile::~OutputFile() {
  close(descriptor_);
  unlink(draft_.c_str());
}

void OutputFile::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pwrite(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) write_failed(path_);
    done += count;
  }
}

fs::path OutputFile::draft() const {
  return unnamed_ ? fs::path(fmt::format("/proc/self/fd/{}", descriptor_)) : draft_;
}

void OutputFile::commit() {
  if (unnamed_ && linkat(AT_FDCWD, draft().c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    write_failed(path_);
  }
  if (rename(draft_.c_str(), path_.c_str()) != 0) write_failed(path_);
}

std::string read_file(const fs::path& path, std::size_t limit) {
  const auto too_long = [&] {
    return InputError("{}: longer than the limit of {} bytes", path.string(), limit);
  };
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw system_refusal(path);
  if (fs::is_directory(path)) throw system_refusal(path, EISDIR);
  if (fs::is_regular_file(path) && fs::file_size(path) > limit) throw too_long();

  std::string contents;
  std::array<char, 1 << 16> buffer;
  while (stream.read(buffer.data(), buffer.size()).gcount() > 0) {
    contents.append(buffer.data(), stream.gcount());
    if (contents.size() > limit) throw too_long();
  }
  if (stream.bad()) throw system_refusal(path);
  if (contents.starts_with(lfs_signature)) throw lfs_pointer(path);
  return contents;
}

std::string read_text(const fs::path& path, std::size_t limit) {
  const std::string bytes = read_file(path, limit);
  const char* data = bytes.data();
  std::string text;
  text.reserve(bytes.size());
  for (std::size_t next = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; next < bytes.size();) {
    const std::size_t start = next;
    UChar32 character = 0;
    U8_NEXT(data, next, bytes.size(), character);  // NOLINT(bugprone-inc-dec-in-conditions)
    if (character <= 0) {
      throw InputError("{}: line {} is not UTF-8 text; save the file as UTF-8", path.string(),
                       1 + std::ranges::count(text, '\n'));
    }
    if (character != '\r') {
      text.append(bytes, start, next - start);
    } else if (data[next] != '\n') {
      text += '\n';
    }
  }
  return text;
}

void write_file(const fs::path& path, std::string_view contents) {
  OutputFile file(path);
  file.write(0, std::as_bytes(std::span(contents)));
  file.commit();
}

}  // namespace assay
