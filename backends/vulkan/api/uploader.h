#pragma once

#include <span>
#include <vector>

#include "assay/backends/vulkan/api/commands.h"

namespace assay::vulkan {

/// Copies from the host to the GPU's own memory, through a small staging buffer.
class Uploader {
 public:
  /// `bytes` is how much will be written in all, so that little needs little.
  Uploader(MemoryAccount& account, std::uint64_t bytes);

  /// The bytes are consumed at once, but may not arrive until flush().
  void write(const Buffer& to, std::uint64_t offset, std::span<const std::byte> bytes);
  void flush();

 private:
  Buffer staging_;
  std::uint64_t staged_ = 0;
  std::vector<Copy> copies_;
};

}  // namespace assay::vulkan
