#pragma once

#include <cstdint>
#include <limits>

namespace assay::vulkan {

/// What a plan may ask of a device. The defaults are the least that Vulkan guarantees.
struct Limits {
  std::uint64_t binding_bytes = std::uint64_t{128} << 20;
  std::uint64_t memory_bytes = std::numeric_limits<std::uint64_t>::max();
  bool wide = false;          ///< Workgroups may have 256 threads, and there are cores for hundreds of them.
  bool matrix_units = false;  ///< Tiles may be rounded to fp16, and multiplied as cooperative matrices.
};

}  // namespace assay::vulkan
