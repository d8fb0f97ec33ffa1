#include "assay/exporters/checkpoint/hugging_face.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "assay/exporters/checkpoint/model_settings.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

/// An optional part of a block, which a family always has, never has, or has when a key is true.
struct Part {
  bool always = false;
  std::string_view key;

  bool read(const ModelSettings& settings) const { return always || (!key.empty() && settings.flag(key)); }
};

struct Family {
  std::string_view model_type;
  std::string_view architecture;
  Part qkv_bias;
  Part output_bias;
  Part ffn_bias;
  Part qk_norm;
  int head_dim = 0;  ///< The default, where it is not width / heads.
};

constexpr Part always{.always = true};
constexpr Part never{};
constexpr Part when(std::string_view key) { return {.key = key}; }

constexpr std::array families = {
    Family{"llama", "LlamaForCausalLM", when("attention_bias"), when("attention_bias"), when("mlp_bias"),
           never},
    Family{"qwen2", "Qwen2ForCausalLM", always, never, never, never},
    Family{"qwen3", "Qwen3ForCausalLM", when("attention_bias"), when("attention_bias"), never, always, 128},
    // Random checkpoints may mix the parts in any way.
    Family{"assay", "AssayForCausalLM", when("qkv_bias"), when("output_bias"), when("mlp_bias"),
           when("qk_norm")},
};

const Family& read_family(const ModelSettings& settings) {
  const std::vector<std::string> architectures = settings.list<std::string>("architectures");
  const auto* family = std::ranges::find_if(families, [&](const Family& candidate) {
    if (const auto type = settings.find<std::string>({"model_type"})) return *type == candidate.model_type;
    return std::ranges::count(architectures, candidate.architecture) > 0;
  });
  if (family != families.end()) return *family;
  throw InputError("{}: \"model_type\": \"{}\" is not supported; Assay implements llama, qwen2 and qwen3",
                   settings.origin(), settings.get<std::string>({"model_type"}));
}

void refuse_other_maths(const ModelSettings& settings) {
  settings.require("hidden_act", R"(["silu", "swish"])");
  settings.require("layer_types", R"(["full_attention"])");
  settings.require("is_causal", "[true]");
  for (const char* key :
       {"rope_scaling.type", "rope_scaling.rope_type", "rope_parameters.type", "rope_parameters.rope_type"}) {
    settings.require(key, R"(["default", "llama3"])");
  }
  for (const char* key : {"partial_rotary_factor", "rope_scaling.partial_rotary_factor",
                          "rope_parameters.partial_rotary_factor"}) {
    settings.require(key, "[1]");
  }
  for (const char* key : {"use_sliding_window", "rope_interleaved", "use_mrope"})
    settings.require(key, "[false]");
  for (const char* key :
       {"quantization_config", "auto_map.AutoModelForCausalLM", "dual_chunk_attention_config",
        "attn_logit_softcapping", "final_logit_softcapping", "rope_scaling.mrope_section",
        "rope_parameters.mrope_section", "rope_parameters.full_attention"}) {
    settings.require(key, "[]");
  }
  // Qwen states a window's size even while the window is off.
  if (!settings.has("use_sliding_window")) settings.require("sliding_window", "[]");
}

// transformers 5 moved rope_theta and rope_scaling into rope_parameters.
void read_rope(const ModelSettings& settings, ModelConfig& config) {
  const auto number = [&](std::string_view name) {
    return settings.get<double>(
        {fmt::format("rope_scaling.{}", name), fmt::format("rope_parameters.{}", name)});
  };
  config.rope_theta =
      settings.find<double>({"rope_theta", "rope_scaling.rope_theta", "rope_parameters.rope_theta"})
          .value_or(10000);
  const auto type = settings.find<std::string>(
      {"rope_scaling.rope_type", "rope_scaling.type", "rope_parameters.rope_type", "rope_parameters.type"});
  if (!type && settings.find<double>({"rope_scaling.factor", "rope_parameters.factor"})) {
    throw InputError("{}: RoPE has a \"factor\" but no \"rope_type\" that says how to use it",
                     settings.origin());
  }
  if (type != "llama3") return;
  config.rope_scaling =
      RopeScaling{.factor = number("factor"),
                  .low_freq_factor = number("low_freq_factor"),
                  .high_freq_factor = number("high_freq_factor"),
                  .original_context = settings.get<int>({"rope_scaling.original_max_position_embeddings",
                                                         "rope_parameters.original_max_position_embeddings",
                                                         "original_max_position_embeddings"})};
}

ModelConfig read_model(const ModelSettings& settings) {
  const Family& family = read_family(settings);
  refuse_other_maths(settings);

  ModelConfig config;
  config.vocabulary = settings.get<int>({"vocab_size"});
  config.width = settings.get<int>({"hidden_size"});
  config.layers = settings.get<int>({"num_hidden_layers"});
  config.heads = settings.get<int>({"num_attention_heads"});
  config.kv_heads = settings.find<int>({"num_key_value_heads"}).value_or(config.heads);
  const int usual_head_dim = family.head_dim > 0 ? family.head_dim : config.width / std::max(config.heads, 1);
  config.head_dim = settings.find<int>({"head_dim"}).value_or(usual_head_dim);
  config.ffn_width = settings.get<int>({"intermediate_size"});
  config.max_positions = settings.find<int>({"max_position_embeddings"}).value_or(0);
  config.norm_epsilon = static_cast<float>(settings.find<double>({"rms_norm_eps"}).value_or(1e-6));
  read_rope(settings, config);
  config.qkv_bias = family.qkv_bias.read(settings);
  config.output_bias = family.output_bias.read(settings);
  config.ffn_bias = family.ffn_bias.read(settings);
  config.qk_norm = family.qk_norm.read(settings);
  config.tied = settings.flag("tie_word_embeddings");
  validate_config(config, settings.origin());
  return config;
}

// A small model often keeps the ids of the large one that it was cut from. It can never see or emit them.
void add_special_ids(const ModelSettings& settings, ModelConfig& config) {
  const auto exists = [&](Token id) { return id >= 0 && id < config.vocabulary; };
  if (const auto bos = settings.find<int>({"bos_token_id"}); bos && exists(*bos)) config.bos = bos;
  for (const Token id : settings.list<int>("eos_token_id")) {
    if (exists(id) && std::ranges::count(config.eos, id) == 0) config.eos.push_back(id);
  }
}

/// The keys that make a family have the config's optional parts, if any do.
std::optional<std::map<std::string_view, bool>> keys_for(const Family& family, const ModelConfig& config) {
  std::map<std::string_view, bool> keys;
  const auto set = [&](const Part& part, bool wanted) {
    return wanted == (part.key.empty() ? part.always : keys.emplace(part.key, wanted).first->second);
  };
  const bool fits = set(family.qkv_bias, config.qkv_bias) && set(family.output_bias, config.output_bias) &&
                    set(family.ffn_bias, config.ffn_bias) && set(family.qk_norm, config.qk_norm);
  return fits ? std::optional(keys) : std::nullopt;
}

// transformers insists on a fraction or an exponent.
template <class Float>
std::string json_float(Float value) {
  const std::string text = fmt::to_string(value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

}  // namespace

std::vector<fs::path> hugging_face_config_files(const fs::path& folder) {
  std::vector<fs::path> files = {folder / "config.json"};
  if (fs::path extra = folder / "generation_config.json"; fs::exists(extra))
    files.push_back(std::move(extra));
  return files;
}

ModelConfig read_hugging_face_config(const fs::path& folder) {
  std::vector<ModelSettings> files;
  for (const fs::path& path : hugging_face_config_files(folder)) files.push_back(ModelSettings::read(path));
  ModelConfig config = read_model(files.front());
  for (const ModelSettings& settings : files) add_special_ids(settings, config);
  return config;
}

std::string hugging_face_config_text(const ModelConfig& config) {
  std::vector<std::string> lines;
  const auto put = [&](std::string_view key, const auto& value) {
    lines.push_back(fmt::format("  \"{}\": {}", key, value));
  };
  const Family& family =
      *std::ranges::find_if(families, [&](const Family& f) { return keys_for(f, config).has_value(); });
  put("architectures", fmt::format("[\"{}\"]", family.architecture));
  put("model_type", fmt::format("\"{}\"", family.model_type));
  const auto switches = keys_for(family, config);
  for (const auto& [key, value] : *switches) put(key, value);
  put("vocab_size", config.vocabulary);
  put("hidden_size", config.width);
  put("num_hidden_layers", config.layers);
  put("num_attention_heads", config.heads);
  put("num_key_value_heads", config.kv_heads);
  put("head_dim", config.head_dim);
  put("intermediate_size", config.ffn_width);
  if (config.max_positions > 0) put("max_position_embeddings", config.max_positions);
  put("rms_norm_eps", json_float(config.norm_epsilon));
  put("rope_theta", json_float(config.rope_theta));
  if (const auto& scaling = config.rope_scaling) {
    put("rope_scaling", fmt::format(R"({{"rope_type": "llama3", "factor": {}, "low_freq_factor": {}, )"
                                    R"("high_freq_factor": {}, "original_max_position_embeddings": {}}})",
                                    json_float(scaling->factor), json_float(scaling->low_freq_factor),
                                    json_float(scaling->high_freq_factor), scaling->original_context));
  }
  put("tie_word_embeddings", config.tied);
  put("bos_token_id", config.bos ? std::to_string(*config.bos) : "null");
  put("eos_token_id", config.eos.empty() ? "null" : fmt::format("[{}]", fmt::join(config.eos, ", ")));
  return fmt::format("{{\n{}\n}}\n", fmt::join(lines, ",\n"));
}

}  // namespace assay
