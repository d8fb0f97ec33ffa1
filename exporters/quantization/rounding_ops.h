#pragma once

#include "assay/exporters/quantization/rounding.h"

namespace assay {

/// round_rows() as plain pointers, so that code compiled for one instruction set shares none with the rest.
struct RoundingJob {
  static constexpr std::size_t scratch_floats = 96;

  Algorithm algorithm;
  bool symmetric;
  bool signed_scales;
  DType float_type;
  int bits;
  const std::int8_t* levels;  ///< Null for even steps.
  int rows;
  int columns;
  int group;
  const float* weights;
  const float* importance;
  float emphasis;         ///< An error counts 1 + emphasis * weight^2 / the group's mean square.
  const float* feedback;  ///< See Feedback. Null for none.
  std::size_t feedback_stride;
  float* scratch;  ///< `scratch_floats` for each column of a group.
  std::uint8_t* codes;
  float* scales;
  float* offsets;
};

/// For compiled_for().
struct RoundingOps {
  void (*round)(const RoundingJob& job);
};

}  // namespace assay
