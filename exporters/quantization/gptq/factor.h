#pragma once

#include <span>
#include <vector>

#include "assay/backends/cpu/thread_pool.h"
#include "assay/exporters/quantization/gptq/matrix.h"

namespace assay {

/// L D L^T of a damped Hessian whose channels are put in some order. L is lower triangular, with ones on its
/// diagonal. Indices here are places in that order.
class Factor {
 public:
  /// Reads the lower triangle. `damping` is added to the diagonal, by channel, and is positive.
  Factor(const Matrix& hessian, std::span<const float> damping, std::vector<int> order, ThreadPool& pool);

  int size() const { return static_cast<int>(order_.size()); }

  /// The channel at each place.
  std::span<const int> order() const { return order_; }

  /// D: what a unit of squared error costs at each place, once the places before it have made up for it.
  std::span<const float> pivots() const { return pivots_; }

  /// L below the diagonal, and its transpose above.
  const Matrix& triangles() const { return triangles_; }

  /// Multiplies the strip by the inverse of L D L^T.
  void solve(Strip& strip) const;

  /// Multiplies lines [first, end) by the inverse of that part of L^T.
  void solve_upper(Strip& strip, int first, int end) const;

  /// Subtracts from lines [first, middle) what L^T makes of lines [middle, end).
  void subtract_upper(Strip& strip, int first, int middle, int end) const;

 private:
  void solve_lower(Strip& strip, int first, int end, ThreadPool* pool) const;
  void subtract_lower(Strip& strip, int first, int middle, int end, ThreadPool* pool) const;
  void extend(Strip& strip, int first, int end, std::span<const float> damping, ThreadPool& pool);
  void set_row(const Strip& strip, int place, int first, int end);

  std::vector<int> order_;
  std::vector<float> pivots_;
  Matrix triangles_;
};

}  // namespace assay
