#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace assay {

/// An orthogonal map that spreads each channel over all of them, and depends on nothing but their number:
/// seeded signs, a Hadamard transform over the size's factors of two, and a Hartley transform over the rest.
class Rotation {
 public:
  explicit Rotation(int size);

  /// Rotates each row of a matrix that is `size` wide.
  void rotate_rows(std::span<float> matrix) const;

  /// Rotates each column of a matrix that is `size` high.
  void rotate_columns(std::span<float> matrix) const;

 private:
  void rotate(std::span<float> matrix, std::size_t vector_stride, std::size_t channel_stride) const;

  std::size_t size_;
  std::size_t run_;  ///< The largest power of two that divides the size.
  std::vector<float> signs_;
  std::vector<float> mixing_;  ///< The Hartley matrix, scaled so that the whole map keeps lengths.
};

}  // namespace assay
