#pragma once

#include <string>
#include <vector>

#include "assay/runtime/dtype.h"

namespace assay {

/// How a matrix of weights is stored and multiplied. Each row is cut into groups, of which the last may be
/// short, and a weight is an unsigned code:
///   symmetric:    weight = scale * (code - 2^(bits-1))
///   with levels:  weight = scale * levels[code]
///   asymmetric:   weight = scale * code + offset
struct Scheme {
  int bits = 0;   ///< 1 to 8, or 0 for plain floats.
  int group = 0;  ///< Weights that share a scale; 0 for the whole row.
  bool symmetric = true;
  bool signed_scales = false;  ///< A negative scale moves the spare code, -2^(bits-1), to the other side.
  std::vector<std::int8_t> levels;  ///< Ascending, one for each code; empty for even steps.
  DType float_type = DType::fp32;   ///< Of the scales and offsets, or of the weights when they are floats.
  int activation_bits = 0;          ///< 8 when the input is quantized before multiplying, else 0.
  int activation_group = 0;  ///< Inputs that share a symmetric scale; 0 for a scale and zero point a token.
  int scale_steps = 0;       ///< When set, each scale is a whole multiple of its row's largest / scale_steps.

  bool quantized() const { return bits > 0; }
  int zero_code() const { return symmetric ? 1 << (bits - 1) : 0; }
  int level(int code) const { return levels.empty() ? code - zero_code() : levels[code]; }
  int group_width(int columns) const { return group > 0 ? group : columns; }
  int groups(int columns) const { return (columns + group_width(columns) - 1) / group_width(columns); }

  bool operator==(const Scheme&) const = default;
};

/// For people, such as "4-bit g32, bf16 scales, int8 activations".
std::string describe(const Scheme& scheme);

}  // namespace assay
