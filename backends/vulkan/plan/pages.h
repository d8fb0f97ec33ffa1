#pragma once

#include <cstdint>
#include <vector>

#include "assay/backends/vulkan/plan/dispatch.h"

namespace assay::vulkan {

struct Address {
  int page = 0;
  std::uint32_t word = 0;
};

/// Packs pieces, in order, into buffers that each fit one binding.
class Pages {
 public:
  explicit Pages(std::uint64_t binding_bytes) : binding_bytes_(binding_bytes) {}

  /// `bytes` is whole words, and fits a binding.
  Address place(std::uint64_t bytes) {
    if (sizes_.empty() || sizes_.back() + bytes > binding_bytes_) sizes_.push_back(0);
    const Address address{static_cast<int>(sizes_.size()) - 1, divide_up(sizes_.back(), word_bytes)};
    sizes_.back() += bytes;
    return address;
  }

  const std::vector<std::uint64_t>& sizes() const { return sizes_; }

 private:
  std::uint64_t binding_bytes_;
  std::vector<std::uint64_t> sizes_;
};

}  // namespace assay::vulkan
