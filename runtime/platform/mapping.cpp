#include "assay/runtime/platform/mapping.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <new>
#include <utility>

#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {

Mapping::Mapping(std::size_t size) : size_(size) {
  if (size == 0) return;
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<std::byte*>(start);
#ifdef MADV_NOHUGEPAGE
  // Otherwise touching one byte could make 2 MiB resident, for each head of each layer's cache.
  madvise(start, size, MADV_NOHUGEPAGE);
#endif
}

Mapping::Mapping(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.size() == 0) return;
  void* start = mmap(nullptr, file.size(), PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start == MAP_FAILED && errno == ENOMEM) throw std::bad_alloc();
  if (start == MAP_FAILED) throw InputError("{}: cannot be mapped: {}", path.string(), std::strerror(errno));
  data_ = static_cast<std::byte*>(start);
  size_ = file.size();
}

Mapping::Mapping(Mapping&& other) noexcept { *this = std::move(other); }

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

void Mapping::release(const std::byte* start, std::size_t size) const {
  // A fault maps its neighbours too, up to a huge page, so those before the range are dropped with it.
  constexpr std::size_t reach = 2 << 20;
  const std::size_t offset = start - data_;
  const std::size_t first = offset / reach * reach;
  madvise(data_ + first, offset + size - first, MADV_DONTNEED);
}

}  // namespace assay
