#pragma once

#include <string>

#include "assay/exporters/checkpoint/model_config.h"
#include "assay/exporters/checkpoint/model_settings.h"
#include "assay/exporters/checkpoint/stored_tensor.h"

namespace assay {

// Meta's layout, which ExecuTorch and llama2.c share.

bool has_meta_names(const StoredModel& model);

/// Meta's name for the tensor that Hugging Face calls `name`.
std::string meta_name(std::string name);

struct MetaParams {
  ModelConfig config;
  bool interleaved_rope = true;  ///< RoPE pairs neighbouring channels, not the halves of a head.
};

/// Reads a params.json or llama2.c's model_args, taking an unstated vocabulary size from `model`. Throws
/// InputError, naming the setting, for a model that Assay would compute wrongly.
MetaParams read_meta_params(const ModelSettings& settings, const StoredModel& model);

}  // namespace assay
