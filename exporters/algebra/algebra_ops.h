#pragma once

#include <cstddef>
#include <cstdint>

// The products that calibration and GPTQ spend their time in. A BLAS would do them too, but its idle threads
// and buffers would count towards every worker's start and memory, and it has no 16-bit product.
namespace assay {

/// Rows of a weight matrix are independent, so the algebra takes this many side by side.
constexpr int strip_width = 64;

/// One column of those rows. A run of lines is a strip.
struct alignas(64) Line {
  float lanes[strip_width];
};

/// Tokens' values as pairs of int16, in an order that is the instruction set's own. Each channel is scaled to
/// a length just below 2^15, so that no product of two can overflow, however many tokens there are.
struct PackedTokens {
  std::uint32_t* words;  ///< `pairs` for each channel.
  float* steps;          ///< What a unit stands for in each channel.
  int pairs;
};

/// For compiled_for().
struct AlgebraOps {
  /// out[r] -= left[r * stride + k] * right[k], for each r below `rows` and k below `depth`.
  void (*subtract_product)(const float* left, std::size_t stride, int rows, int depth, const Line* right,
                           Line* out);

  float (*length)(const float* x, int size);

  /// Packs strip_width channels from `first` on, each token times its weight. Those past `width` are zeros.
  void (*pack)(const float* x, int tokens, int width, const float* weights, int first, PackedTokens packed);

  /// out[i * stride + j] += channel i of `left` . channel j of `right`, for strip_width values of i from
  /// `first` on, and each j below `end`, which is a multiple of strip_width.
  void (*add_dots)(PackedTokens left, int first, PackedTokens right, int end, float* out, std::size_t stride);

  /// These two pack one row, as a channel whose tokens are its columns. An input's pairs are consecutive.
  void (*pack_weights)(const float* x, int size, int row, PackedTokens packed);
  void (*pack_input)(const float* x, int size, int row, PackedTokens packed);

  /// out[t * stride + j] = input t . row j of the weights, for each of `count` inputs and j in [first, end).
  /// `first` is a multiple of 32, and both have room for a multiple of 32 rows.
  void (*multiply)(PackedTokens inputs, int count, PackedTokens weights, int first, int end, float* out,
                   std::size_t stride);
};

}  // namespace assay
