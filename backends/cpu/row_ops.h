#pragma once

#include <cstddef>

namespace assay {

/// The operations that work on each token alone, for compiled_for().
struct RowOps {
  void (*rms_norm)(const float* x, const float* gain, std::size_t size, float epsilon, float* y);
  void (*rope)(const float* x, const float* turns, std::size_t head_dim, std::size_t size, float* y);
  void (*swiglu)(const float* gate, const float* up, std::size_t size, float* y);
  void (*add)(const float* a, const float* b, std::size_t size, float* y);
};

}  // namespace assay
