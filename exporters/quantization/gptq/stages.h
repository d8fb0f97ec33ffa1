#pragma once

#include <optional>
#include <vector>

#include "assay/runtime/program/graph.h"

namespace assay {

/// The quantized linears that read one value, and so share a Hessian. All numbers are nodes.
struct GptqStage {
  /// The addition that a lone linear's result goes to. Fitting the sum, rather than the result, also undoes
  /// the error that the residual stream has gathered.
  struct Residual {
    int sum;
    int addend;  ///< The one that is not the linear's.
  };

  int input;  ///< The first linear's. The others may have quantize steps of their own.
  std::vector<int> linears;
  std::optional<Residual> residual;
  bool tied = false;  ///< The weights are also the embedding, which a refit would spoil.
};

/// In the order in which they run.
std::vector<GptqStage> gptq_stages(const Graph& graph);

}  // namespace assay
