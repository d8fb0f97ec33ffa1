#pragma once

#include <memory>

#include "assay/exporters/checkpoint/stored_tensor.h"

namespace assay {

/// Adds to `model` the tensors of a state dict written by torch.save. In a training checkpoint, such as
/// llama2.c's, they are under "model" and the settings under "model_args". Nothing in the file is executed.
void read_torch_file(const std::shared_ptr<const InputFile>& file, StoredModel& model);

}  // namespace assay
