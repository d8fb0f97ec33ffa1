#include "assay/exporters/checkpoint/model_config.h"

#include <limits>

#include "assay/runtime/error.h"

namespace assay {

void validate_config(const ModelConfig& config, std::string_view origin) {
  const auto within = [&](std::string_view what, double value, double least, double most) {
    if (value >= least && value <= most) return;
    throw InputError("{}: {} is {}, but must be from {} to {}", origin, what, value, least, most);
  };
  constexpr double widest = 1 << 20;
  within("the vocabulary size", config.vocabulary, 2, 1 << 24);
  within("the model's width", config.width, 2, widest);
  within("the number of layers", config.layers, 1, 1024);
  within("the number of heads", config.heads, 1, 1024);
  within("the number of KV heads", config.kv_heads, 1, config.heads);
  within("the head size", config.head_dim, 2, 1024);
  within("the feed-forward width", config.ffn_width, 2, widest);
  within("the number of positions", config.max_positions, 0, std::numeric_limits<int>::max());
  within("the norm's epsilon", config.norm_epsilon, 0, 1);
  within("RoPE's theta", config.rope_theta, 1, 1e15);
  if (config.heads % config.kv_heads != 0) {
    throw InputError("{}: {} heads cannot share {} KV heads evenly", origin, config.heads, config.kv_heads);
  }
  if (config.head_dim % 2 != 0) {
    throw InputError("{}: the head size is {}, but RoPE needs an even one", origin, config.head_dim);
  }
  if (const auto& scaling = config.rope_scaling) {
    within("RoPE's factor", scaling->factor, 1, 1e6);
    within("RoPE's low_freq_factor", scaling->low_freq_factor, 1e-6, 1e6);
    within("RoPE's high_freq_factor", scaling->high_freq_factor, scaling->low_freq_factor, 1e6);
    within("RoPE's original context", scaling->original_context, 1, std::numeric_limits<int>::max());
  }
}

}  // namespace assay
