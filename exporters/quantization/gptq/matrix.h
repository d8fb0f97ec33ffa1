#pragma once

#include <vector>

#include "assay/exporters/algebra/algebra.h"
#include "assay/runtime/platform/mapping.h"

namespace assay {

using Strip = std::vector<Line>;

constexpr int strips_in(int size) { return (size + strip_width - 1) / strip_width; }

/// Zeros at first, and padded both ways to whole strips. A part that is never touched takes no memory.
class Matrix {
 public:
  Matrix() = default;
  Matrix(int rows, int columns)
      : rows_(rows),
        columns_(columns),
        // The extra cache line keeps rows out of one another's cache sets.
        stride_(round_up(columns, strip_width) + 16),
        memory_(round_up(rows, strip_width) * stride_ * sizeof(float)) {}

  int rows() const { return rows_; }
  int columns() const { return columns_; }
  std::size_t stride() const { return stride_; }

  float* operator[](int row) { return memory_.as<float>() + row * stride_; }
  const float* operator[](int row) const { return memory_.as<float>() + row * stride_; }

 private:
  int rows_ = 0;
  int columns_ = 0;
  std::size_t stride_ = 0;
  Mapping memory_;
};

}  // namespace assay
