#pragma once

#include <span>
#include <vector>

#include "assay/exporters/quantization/encoder.h"
#include "assay/runtime/backend.h"

namespace assay {

/// Mean KL divergences from the logits that the float head gives for some exact inputs.
struct HeadDivergences {
  std::vector<double> of_inputs;  ///< With each set of inexact inputs.
  double of_head = 0;             ///< With the head rounded.
};

/// `inputs` holds `tokens` exact rows, and then the sets of inexact ones. `head` has the scheme to round to.
/// It takes some ids at a time, so memory does not follow the vocabulary.
HeadDivergences head_divergences(const Tensor& head, const TensorInput& weights, Rows inputs, int tokens,
                                 ThreadPool& pool);

}  // namespace assay
