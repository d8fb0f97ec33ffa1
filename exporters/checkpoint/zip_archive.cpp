#include "assay/exporters/checkpoint/zip_archive.h"

#include <zip.h>

#include <cstring>

#include "assay/runtime/error.h"

namespace assay {
namespace {

InputError damaged(std::string_view origin, std::string_view cause) {
  return InputError("{}: the archive is cut short or damaged ({}); copy or download it again", origin, cause);
}

zip_t* open_archive(std::FILE* stream, std::string_view origin) {
  if (stream == nullptr) throw InputError("{}: {}", origin, std::strerror(errno));
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_filep_create(stream, 0, -1, &error);
  if (source == nullptr) std::fclose(stream);
  if (zip_t* archive = source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr)
    return archive;
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  zip_source_free(source);
  throw damaged(origin, cause);
}

zip_stat_t describe(zip_t* archive, const std::string& name, std::string_view origin) {
  zip_stat_t entry;
  if (zip_stat(archive, name.c_str(), 0, &entry) != 0) throw damaged(origin, fmt::format("no {:.200}", name));
  return entry;
}

}  // namespace

ZipArchive::ZipArchive(const std::filesystem::path& path)
    : origin_(path),
      stream_(std::fopen(path.c_str(), "rbe")),
      archive_(open_archive(stream_, origin_), zip_discard) {}

std::string ZipArchive::first_name() const {
  const char* name = zip_get_name(archive_.get(), 0, 0);
  if (name == nullptr) throw damaged(origin_, "it is empty");
  return name;
}

bool ZipArchive::has(const std::string& name) const {
  return zip_name_locate(archive_.get(), name.c_str(), 0) >= 0;
}

std::string ZipArchive::read(const std::string& name, std::size_t limit) const {
  const std::uint64_t size = describe(archive_.get(), name, origin_).size;
  if (size > limit) throw InputError("{}: {} has {} bytes; the limit is {}", origin_, name, size, limit);
  return read_start(name, size + 1);  // libzip checks the CRC on meeting the end.
}

ZipArchive::Extent ZipArchive::locate(const std::string& name) const {
  const zip_stat_t entry = describe(archive_.get(), name, origin_);
  if (entry.comp_method != ZIP_CM_STORE) {
    throw InputError("{}: {} is compressed, which torch.save never does; load the file and save it again",
                     origin_, name);
  }
  // libzip keeps offsets to itself, but reading an entry's first byte leaves our stream just after it.
  if (read_start(name, 1).empty()) return {};
  return {.offset = static_cast<std::uint64_t>(ftello(stream_)) - 1, .size = entry.size};
}

std::string ZipArchive::read_start(const std::string& name, std::size_t size) const {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry(zip_fopen(archive_.get(), name.c_str(), 0),
                                                                zip_fclose);
  if (!entry) throw damaged(origin_, zip_strerror(archive_.get()));
  std::string bytes(size, '\0');
  std::size_t done = 0;
  while (done < size) {
    const zip_int64_t count = zip_fread(entry.get(), &bytes[done], size - done);
    if (count < 0) throw damaged(origin_, zip_file_strerror(entry.get()));
    if (count == 0) break;
    done += count;
  }
  bytes.resize(done);
  return bytes;
}

}  // namespace assay
