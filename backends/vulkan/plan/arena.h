#pragma once

#include <cstdint>
#include <vector>

#include "assay/backends/vulkan/plan/dispatch.h"

namespace assay::vulkan {

/// Places activations. Blocks are alike, so each reuses the slots of the one before.
class Arena {
 public:
  explicit Arena(std::uint32_t first_word) : end_(first_word) {}

  /// Rows of `width` floats, padded to whole chunks.
  View place(int rows, int width);

  /// Frees every slot but the one that holds `kept`.
  void keep_only(View kept);

  /// The size of the buffer.
  std::uint64_t bytes() const;

 private:
  struct Slot {
    std::uint64_t start;
    std::uint64_t words;
    bool used;
  };

  std::vector<Slot> slots_;
  std::uint64_t end_;
};

}  // namespace assay::vulkan
