#pragma once

#include <cstddef>

namespace assay {

/// The operations that work on each token alone, for compiled_for().
struct RowOps {
  void (*rms_norm)(const float* x, const float* gain, std::size_t size, float epsilon, float* y);
  void (*rope)(const float* x, const float* turns, std::size_t head_dim, std::size_t size, float* y);
  void (*swiglu)(const float* gate, const float* up, std::size_t size, float* y);
  void (*add)(const float* a, const float* b, std::size_t size, float* y);

  /// To the nearest multiple of `step`, from `lowest` to `highest` times it.
  void (*quantize)(const float* x, std::size_t size, float step, int lowest, int highest, float* y);
};

}  // namespace assay
