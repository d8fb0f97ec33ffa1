#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "assay/exporters/checkpoint/model_config.h"

namespace assay {

/// The folder's config.json, then its generation_config.json if it has one.
std::vector<std::filesystem::path> hugging_face_config_files(const std::filesystem::path& folder);

/// Reads those files. Throws InputError, naming the setting, for a model that Assay would compute wrongly.
ModelConfig read_hugging_face_config(const std::filesystem::path& folder);

/// A config.json that reads back as `config`. `transformers` loads it too, unless the biases and norms are a
/// mix that none of its families has.
std::string hugging_face_config_text(const ModelConfig& config);

}  // namespace assay
