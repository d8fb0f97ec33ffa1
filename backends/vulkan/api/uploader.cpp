#include "assay/backends/vulkan/api/uploader.h"

#include <algorithm>
#include <cstring>

namespace assay::vulkan {
namespace {

constexpr std::uint64_t largest_staging = std::uint64_t{8} << 20;

}  // namespace

Uploader::Uploader(MemoryAccount& account, std::uint64_t bytes)
    : staging_(account, std::clamp<std::uint64_t>(bytes, word_bytes, largest_staging), Access::host_reads) {}

void Uploader::write(const Buffer& to, std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (staged_ == staging_.bytes()) flush();
    const std::uint64_t size = std::min<std::uint64_t>(bytes.size(), staging_.bytes() - staged_);
    std::memcpy(staging_.data() + staged_, bytes.data(), size);
    copies_.push_back({staging_, to, {staged_, offset, size}});
    staged_ += size;
    offset += size;
    bytes = bytes.subspan(size);
  }
}

void Uploader::flush() {
  Commands(copies_).run();
  copies_.clear();
  staged_ = 0;
}

}  // namespace assay::vulkan
