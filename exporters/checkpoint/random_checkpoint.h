#pragma once

#include <cstdint>
#include <filesystem>

#include "assay/exporters/checkpoint/model_config.h"
#include "assay/runtime/dtype.h"

namespace assay {

/// Writes a Hugging Face folder, without a tokenizer, whose weights are random and keep activations near 1.
/// A tensor's values follow from its name, its shape and the seed alone. Memory does not grow with the model.
void write_random_checkpoint(const ModelConfig& config, const std::filesystem::path& folder,
                             DType type = DType::bf16, std::uint64_t seed = 1);

}  // namespace assay
