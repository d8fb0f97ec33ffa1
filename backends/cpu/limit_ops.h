#pragma once

#include <cstddef>

namespace assay {

/// Loops that do nothing but one kind of work, for compiled_for(). Each returns how much it did.
struct LimitOps {
  double (*read)(const std::byte* data, std::size_t size);
  double (*multiply_floats)(int rounds);
  double (*multiply_int8)(int rounds);
};

}  // namespace assay
