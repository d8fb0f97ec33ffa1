#pragma once

#include <optional>
#include <span>
#include <vector>

#include "assay/exporters/checkpoint/stored_tensor.h"

namespace assay {

/// One tensor of the model, whether a file holds it whole, or shards hold copies or slices of it.
class JoinedTensor {
 public:
  /// The parts' shapes show whether they are copies, rows or columns of `shape`. Throws InputError when they
  /// are none of these, naming `settings` as the shape's source, or when copies disagree.
  JoinedTensor(std::vector<StoredTensor> parts, const Shape& shape, std::string_view settings);

  /// Meta's RoPE pairs neighbouring rows of a head, and ours pairs its two halves. This reorders the rows.
  void split_rope_pairs(int head_dim) { head_dim_ = head_dim; }

  /// Fills `values` with whole rows. Throws std::out_of_range unless the tensor has them.
  void read(std::int64_t first_row, std::span<float> values) const;

  /// Whether a tensor of the same shape has exactly these values.
  bool equals(const JoinedTensor& other) const { return !first_difference(other, 0); }

 private:
  struct Difference {
    std::int64_t index = 0;
    float ours = 0;
    float theirs = 0;
  };

  std::optional<Difference> first_difference(const JoinedTensor& other, float tolerance) const;
  void keep_one_copy(std::string_view settings);
  void read_stored(std::int64_t first_row, std::span<float> values) const;

  std::vector<StoredTensor> parts_;
  std::int64_t rows_;
  std::int64_t columns_;
  int head_dim_ = 0;
};

}  // namespace assay
