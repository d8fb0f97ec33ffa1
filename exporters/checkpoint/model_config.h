#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "assay/runtime/token.h"

namespace assay {

/// Llama 3.1's stretching of RoPE's long wavelengths.
struct RopeScaling {
  double factor = 8;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  int original_context = 8192;

  bool operator==(const RopeScaling&) const = default;
};

/// A model's settings, the same whichever file and spelling they came from.
struct ModelConfig {
  int vocabulary = 0;
  int width = 0;
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int ffn_width = 0;
  int max_positions = 0;  ///< 0 when the checkpoint does not say.
  float norm_epsilon = 1e-5F;
  double rope_theta = 10000;
  std::optional<RopeScaling> rope_scaling;
  bool qkv_bias = false;
  bool output_bias = false;
  bool ffn_bias = false;
  bool qk_norm = false;  ///< Each head of q and k is normalized before RoPE.
  bool tied = false;     ///< The head is the embedding table.
  std::optional<Token> bos;
  std::vector<Token> eos;

  bool operator==(const ModelConfig&) const = default;
};

/// Throws InputError, naming `origin`, unless the settings are consistent and of a size that a model can
/// have.
void validate_config(const ModelConfig& config, std::string_view origin);

}  // namespace assay
