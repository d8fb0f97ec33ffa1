#pragma once

#include <span>

#include "assay/backends/cpu/thread_pool.h"
#include "assay/backends/cpu/workspace.h"
#include "assay/exporters/quantization/gptq/matrix.h"
#include "assay/runtime/backend.h"

namespace assay {

/// Sums over tokens of the products of a linear's inputs with one another, and with some targets.
class Moments {
 public:
  /// `targets` may be 0.
  Moments(int inputs, int targets) : hessian(inputs, inputs), cross(inputs, targets) {}

  /// Each token's values are first multiplied by its weight. `targets` is ignored when there are none.
  void add(Rows inputs, Rows targets, std::span<const float> weights, ThreadPool& pool);

  Matrix hessian;  ///< Only the lower triangle is filled.
  Matrix cross;

 private:
  Workspace inputs_;
  Workspace targets_;
};

/// Lowers the weight of each token whose value is far longer than is usual. Otherwise the few huge ones, such
/// as a sequence's first, would be all that the sums heed.
void discount_huge_tokens(Rows values, std::span<float> weights);

}  // namespace assay
