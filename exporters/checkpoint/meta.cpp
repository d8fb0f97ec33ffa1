#include "assay/exporters/checkpoint/meta.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace assay {
namespace {

struct Renaming {
  std::string_view hugging_face;
  std::string_view meta;
};

constexpr auto renamings = std::to_array<Renaming>({
    {"model.", ""},
    {"embed_tokens", "tok_embeddings"},
    {"lm_head", "output"},
    {"input_layernorm", "attention_norm"},
    {"post_attention_layernorm", "ffn_norm"},
    {"self_attn", "attention"},
    {"q_proj", "wq"},
    {"k_proj", "wk"},
    {"v_proj", "wv"},
    {"o_proj", "wo"},
    {"q_norm", "q_norm_fn"},
    {"k_norm", "k_norm_fn"},
    {"mlp.gate_proj", "feed_forward.w1"},
    {"mlp.down_proj", "feed_forward.w2"},
    {"mlp.up_proj", "feed_forward.w3"},
});

/// A release whose params.json says that RoPE is scaled, but not by how much.
struct Release {
  int width;
  int layers;
  double rope_factor;
};

constexpr auto releases = std::to_array<Release>({
    {2048, 16, 32},   // Llama 3.2 1B
    {3072, 28, 32},   // Llama 3.2 3B
    {4096, 32, 8},    // Llama 3.1 8B
    {8192, 80, 8},    // Llama 3.1 and 3.3 70B
    {16384, 126, 8},  // Llama 3.1 405B
});

int saturated(double value) {
  return static_cast<int>(std::clamp<double>(value, 0, std::numeric_limits<int>::max()));
}

// Llama 2 split the embedding among shards by columns, and Llama 3 by rows.
int stored_vocabulary(const StoredModel& model, int width) {
  const auto found = model.tensors.find("tok_embeddings.weight");
  const auto& parts = found != model.tensors.end() ? found->second : model.tensors.at("output.weight");
  double rows = 0;
  for (const StoredTensor& part : parts) rows += static_cast<double>(part.rows());
  return saturated(parts.front().columns() == width ? rows : static_cast<double>(parts.front().rows()));
}

int read_ffn_width(const ModelSettings& settings, int width) {
  const double multiplier = settings.find<double>({"ffn_dim_multiplier"}).value_or(1);
  const double multiple = std::max(settings.find<int>({"multiple_of"}).value_or(256), 1);
  const double least = std::floor(multiplier * std::floor(8.0 * width / 3));
  return settings.find<int>({"hidden_dim"}).value_or(saturated(std::ceil(least / multiple) * multiple));
}

std::optional<RopeScaling> read_rope_scaling(const ModelSettings& settings, const ModelConfig& config) {
  const auto factor = settings.find<double>({"rope_scale_factor", "rope_scaling_factor"});
  const auto high = settings.find<double>({"high_freq_factor", "rope_high_freq_factor"});
  if (!settings.flag("use_scaled_rope")) return std::nullopt;

  const auto* release = std::ranges::find_if(releases, [&](const Release& known) {
    return known.width == config.width && known.layers == config.layers;
  });
  if (!factor && release == releases.end()) {
    throw InputError(
        "{}: \"use_scaled_rope\" is true, but the factor is not given and the shape is no Llama release's; "
        "add "
        "\"rope_scale_factor\" (8 for Llama 3.1, 32 for Llama 3.2)",
        settings.origin());
  }
  RopeScaling scaling{.factor = factor ? *factor : release->rope_factor};
  if (high) scaling.high_freq_factor = *high;
  return scaling;
}

void refuse_other_maths(const ModelSettings& settings, const ModelConfig& config) {
  settings.require("act_fn", R"(["silu"])");
  settings.require("attention_type", R"(["mha"])");
  settings.require("norm_type", R"(["rmsnorm"])");
  settings.require("layer_types", R"(["full_attention"])");
  for (const char* key : {"partial_rotary_factor", "embedding_scale_factor"}) settings.require(key, "[1]");
  for (const char* key : {"moe", "post_attention_norm", "post_ffn_norm", "use_q_gate", "output_bias"}) {
    settings.require(key, "[false]");
  }
  if (config.qk_norm && !settings.flag("qk_norm_before_rope")) {
    throw InputError("{}: \"use_qk_norm\" is supported only with \"qk_norm_before_rope\": true",
                     settings.origin());
  }
  settings.refuse_unknown({"qk_norm_before_rope", "max_batch_size", "dropout", "use_kv_cache",
                           "model_architecture", "use_sdpa_with_kv_cache_op", "enable_dynamic_shape",
                           "generate_full_logits"});
}

}  // namespace

bool has_meta_names(const StoredModel& model) {
  return model.tensors.contains("tok_embeddings.weight") || model.tensors.contains("output.weight");
}

std::string meta_name(std::string name) {
  for (const auto& [from, to] : renamings) {
    if (const std::size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name;
}

MetaParams read_meta_params(const ModelSettings& settings, const StoredModel& model) {
  ModelConfig config;
  config.width = settings.get<int>({"dim"});
  config.vocabulary = settings.find<int>({"vocab_size"}).value_or(-1);
  if (config.vocabulary == -1) config.vocabulary = stored_vocabulary(model, config.width);
  config.layers = settings.get<int>({"n_layers"});
  config.heads = settings.get<int>({"n_heads"});
  config.kv_heads = settings.find<int>({"n_kv_heads"}).value_or(config.heads);
  config.head_dim = settings.find<int>({"head_dim"}).value_or(config.width / std::max(config.heads, 1));
  config.ffn_width = read_ffn_width(settings, config.width);
  config.max_positions = std::max(settings.find<int>({"max_seq_len"}).value_or(0),
                                  settings.find<int>({"max_context_len"}).value_or(0));
  config.norm_epsilon = static_cast<float>(settings.find<double>({"norm_eps"}).value_or(1e-5));
  config.rope_theta = settings.find<double>({"rope_theta", "rope_freq_base"}).value_or(10000);
  config.rope_scaling = read_rope_scaling(settings, config);
  config.qkv_bias = settings.flag("attention_qkv_bias");
  config.qk_norm = settings.flag("use_qk_norm");
  config.tied = settings.flag("tie_word_embeddings");
  const bool interleaved_rope = !settings.flag("use_hf_rope");

  refuse_other_maths(settings, config);
  validate_config(config, settings.origin());
  return {config, interleaved_rope};
}

}  // namespace assay
