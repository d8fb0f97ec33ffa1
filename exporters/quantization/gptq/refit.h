#pragma once

#include <span>

#include "assay/exporters/quantization/encoder.h"
#include "assay/exporters/quantization/gptq/factor.h"

namespace assay {

/// Qronos's correction: weights that, given the quantized model's inputs, come nearer to the float model's
/// outputs. It is a least-squares fit, which the damping pulls towards the weights as they were.
///
/// `cross` is that of Moments, and `factor` is of their Hessian with `damping`.
class Refit {
 public:
  /// The targets were the float model's inputs, so the fit serves every linear that reads them.
  static Refit to_inputs(Matrix cross, const Factor& factor, std::span<const float> damping,
                         ThreadPool& pool);

  /// The targets were the outputs wanted of the one linear that has these weights.
  static Refit to_outputs(Matrix cross, const RowSource& weights, const Factor& factor,
                          std::span<const float> damping, ThreadPool& pool);

  /// Moves at most strip_width whole rows `strength` of the way to their fit. May be called from several
  /// threads.
  void apply(float strength, int first_row, std::span<float> values) const;

 private:
  Refit(Matrix pulled_cross, bool maps_weights, const Factor& factor, ThreadPool& pool);

  Matrix solution_;  ///< The fitted weights' transpose, or what makes that of the float weights' transpose.
  bool maps_weights_;
};

}  // namespace assay
