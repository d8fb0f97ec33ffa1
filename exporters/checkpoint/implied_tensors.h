#pragma once

#include <string>
#include <vector>

#include "assay/exporters/checkpoint/model_config.h"
#include "assay/exporters/checkpoint/stored_tensor.h"

namespace assay {

struct ImpliedTensor {
  std::string name;
  Shape shape;
};

/// The tensors that the model's graph takes from a checkpoint, in its order and under Hugging Face's names.
std::vector<ImpliedTensor> implied_tensors(const ModelConfig& config);

}  // namespace assay
