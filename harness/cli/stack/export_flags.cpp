#include "assay/harness/cli/stack/export_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "assay/backends/backends.h"
#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/stack/named_recipes.h"
#include "assay/runtime/error.h"
#include "assay/runtime/program/recipe_options.h"

namespace assay {
namespace {

/// ExecuTorch needs --model to know the architecture. We read that from the checkpoint, and only check the
/// name.
void check_family(std::string_view family) {
  constexpr std::array known{"llama2", "llama3", "static_llama", "stories", "smollm2", "qwen2_5", "qwen3"};
  const bool is_known =
      std::ranges::any_of(known, [&](const char* start) { return family.starts_with(start); });
  if (family.empty() || (is_known && !family.starts_with("qwen3_5") && !family.ends_with("vision"))) return;
  throw InputError(
      "--model {} is not a family that Assay exports (llama2, llama3, smollm2, qwen2_5, qwen3); name the "
      "model itself with --checkpoint",
      family);
}

/// Gathers settings from flags of which several can set one.
class Choices {
 public:
  void set(const std::string& key, const std::optional<std::string>& value, const std::string& flag) {
    if (!value) return;
    if (const auto [earlier, is_new] = settings_.emplace(key, *value); !is_new && earlier->second != *value) {
      throw InputError("{} contradicts {}", flag, flags_[key]);
    }
    flags_[key] = flag;
  }

  /// For a flag that takes the setting's own value.
  void give(const std::string& key, const std::optional<std::string>& value, const std::string& flag) {
    if (value) set(key, value, flag + " " + *value);
  }

  const Settings& settings() const { return settings_; }

 private:
  Settings settings_;
  Settings flags_;
};

void choose_backend(const ExportFlags& flags, Choices& choices) {
  choices.give("backend", flags.backend, "--backend");
  if (flags.xnnpack) choices.set("backend", "xnnpack", "-X");
  if (flags.vulkan) choices.set("backend", "vulkan", "--vulkan");
  if (flags.qnn) choices.set("backend", "qnn", "--qnn");
  if (flags.coreml) choices.set("backend", "coreml", "--coreml");
  if (flags.output_name.ends_with(".mlpackage") || flags.output_name.ends_with(".mlpackage/"))
    choices.set("backend", "coreml", "the name " + flags.output_name);
}

void choose_qmode(const ExportFlags& flags, Choices& choices) {
  choices.give("qmode", flags.qmode, "-qmode");
  choices.give("group_size", flags.group_size, "--group_size");
  for (const auto& [flag, name] : {std::pair{"--pt2e_quantize", flags.pt2e_recipe},
                                   std::pair{"--coreml-quantize", flags.coreml_recipe}}) {
    if (!name) continue;
    for (const auto& [key, value] : named_recipe(flag, *name))
      choices.set(key, value, fmt::format("{} {}", flag, *name));
  }
}

void choose_kv_mode(const ExportFlags& flags, Choices& choices) {
  if (flags.kv_mode == "off" && flags.kv_cache) throw InputError("-kv contradicts --kv_mode off");
  choices.give("kv", flags.kv_mode, "--kv_mode");
  choices.give("kv", flags.model_mode, "--model_mode");
  if (flags.static_int8_cache) {
    choices.set("kv", "kv8static", "--static_quantize_kv_cache");
  } else if (flags.int8_cache) {
    choices.set("kv", "kv8", "--quantize_kv_cache");
  }
}

/// A static KV cache alone takes the bundled text for its ranges, and leaves the weights to the search.
bool is_calibrated_for_weights(const ExportFlags& flags, Recipe recipe) {
  recipe.kv = KvMode::cache;
  return flags.calibration.has_data() || recipe.needs_calibration();
}

std::string help_of(const RecipeOption& option) {
  std::string help(option.help);
  if (!option.choices.empty()) help += fmt::format(": {}", fmt::join(option.choices, ", "));
  return option.usual.empty() ? help : fmt::format("{}; by default {}", help, option.usual);
}

}  // namespace

std::vector<Option> ExportFlags::options() {
  std::vector<Option> all{
      {"-c,--checkpoint", &checkpoint, "A folder, a .pth file, a Hugging Face name, or \"bundled\"", true},
      {"-p,--params", &params, "A .pth file's params.json, if it is not beside it"},
      {"-t,--tokenizer_path", &tokenizer, "The tokenizer to carry; by default the checkpoint's"},
      {"-n,--output_name", &output_name, "The file to write; by default MODEL.assay"},
      {"-o,--output-dir", &output_folder, "The folder to write it in"},
      {"--backend", &backend, "By default the fastest that supports the recipe"},
      {"-X,--xnnpack", &xnnpack, "The same as --backend xnnpack"},
      {"-V,--vulkan,--mps", &vulkan, "The same as --backend vulkan"},
      {"--qnn", &qnn, "The same as --backend qnn"},
      {"--coreml", &coreml, "The same as --backend coreml"},
      {"--coreml-enable-state", &coreml_state, "The same as --coreml_cache state, which needs iOS 18"},
      {"-qmode,--quantization_mode", &qmode,
       "none (default), int8, 8da4w, 8da4nl, 4w, torchao:8da<1-8>w, torchao:fpa<1-7>w, 8a8w, 8a4w, 16a8w, "
       "16a4w or 16a4w_block"},
      {"--pt2e_quantize", &pt2e_recipe, "A qmode by ExecuTorch's name, such as qnn_16a4w or coreml_8a_c8w"},
      {"--coreml-quantize", &coreml_recipe, "4-bit weights: b4w in groups of 32, or c4w by the row"},
      {"-G,--group_size", &group_size, "32 (default), 64, 128, 256 or row"},
      {"-E,--embedding-quantize", &embedding, "BITS,GROUP, with 2 to 8 bits; group 0 is the whole row"},
      {"-d,--dtype-override", &dtype, "How floats are stored: fp32 (default), fp16 or bf16"},
      {"--algorithm", &algorithm,
       "How weights are rounded: gptq (the default with calibration), search (without), hqq or rtn"},
      {"--kv_mode", &kv_mode, "off, kv (default), kv8 or kv8static"},
      {"--model_mode", &model_mode, "The same for qnn: hybrid (default), kv or prefill"},
      {"-kv,--use_kv_cache", &kv_cache, "Keep a KV cache, which is the default"},
      {"--quantize_kv_cache", &int8_cache, "The same as --kv_mode kv8"},
      {"--static_quantize_kv_cache", &static_int8_cache, "The same as --kv_mode kv8static"},
      {"--disable_dynamic_shape", &static_shapes, "Take one token a call"},
      {"--max_context_length", &max_context, "Tokens that a session can hold"},
      {"--max_seq_length", &max_seq_len, "Tokens in one call"},
      {"--check_tokens", &check_tokens,
       "Held-out tokens to check a calibrated program on; 0 skips the check"},
      {"--keep_inaccurate", &keep_inaccurate, "Write the program even if it fails that check"},
      {"-m,--metadata", &metadata, "A JSON object; get_bos_id and get_eos_ids set those ids"},
      {"--model", &family, "ExecuTorch's name for the family; the checkpoint decides"},
      {"--use_shared_embedding", &shared_embedding, "Fail unless the head is tied, and so stored once"},
      {"--use_sdpa_with_kv_cache", &always_on, "Always so: attention is one operation"},
      {"--xnnpack-extended-ops", &always_on, "Always so: XNNPACK runs every linear layer"},
      {"--generate_full_logits", &full_logits, "The same as --logits all; Assay's own format always can"},
      {"--threads", &threads, "By default, one for each fast core"},
      {"-v,--verbose", &verbose, "Also print the resolved recipe"},
      json_option(json),
  };
  std::ranges::move(calibration.options(), std::back_inserter(all));
  for (const RecipeOption& option : assay::recipe_options()) {
    const std::string key(option.key);
    all.push_back({"--" + key, &recipe_options[key], help_of(option)});
  }
  return all;
}

std::vector<RefusedFlags> ExportFlags::refused() {
  return {
      {"--mlx,--openvino", "Assay has no back end for that target"},
      {"--vulkan-force-fp16", "use -d fp16"},
      {"--coreml-preserve-sdpa", "attention is written out, so that it stays finite in fp16"},
      {"-sq,--use_spin_quant,-qat,--use_qat,--preq_mode,--preq_group_size,--preq_embedding_quantize",
       "checkpoints that are already quantized cannot be read; export the float one"},
      {"-lora,--use_lora,--adapter_checkpoint,--adapter_config",
       "merge the adapter into the checkpoint first"},
      {"--local_global_attention,--use_attention_sink", "attention always covers the whole context"},
      {"--checkpoint_dir", "--checkpoint takes a folder of shards"},
      {"--use_hqq", "use --algorithm hqq"},
      {"--output_prune_map,--input_prune_map", "the vocabulary cannot be pruned"},
      {"--so_library,--generate_etrecord,--profile_memory,-prof,--profile_path,--export_only",
       "it is for ExecuTorch's own toolchain"},
  };
}

Recipe ExportFlags::recipe() const {
  check_family(family);
  Choices choices;
  choose_backend(*this, choices);
  choose_qmode(*this, choices);
  choose_kv_mode(*this, choices);
  choices.give("embedding", embedding, "-E");
  choices.give("dtype", dtype, "-d");
  choices.give("algorithm", algorithm, "--algorithm");
  choices.give("max_context", max_context, "--max_context_length");
  choices.give("max_seq_len", max_seq_len, "--max_seq_length");
  for (const auto& [key, value] : recipe_options) choices.give(key, value, "--" + key);
  if (static_shapes) choices.set("shapes", "static", "--disable_dynamic_shape");
  if (coreml_state) choices.set("coreml_cache", "state", "--coreml-enable-state");
  if (full_logits) choices.set("logits", "all", "--generate_full_logits");

  Settings settings = choices.settings();
  if (output_name.ends_with(".pte")) settings.emplace("container", "pte");
  if (settings.contains("backend")) {
    if (const auto usual = find_backend(settings["backend"]).usual_settings) settings.merge(usual());
  }
  if (output_name.ends_with(".assay")) settings.emplace("coreml_output", "simulation");
  Recipe parsed = Recipe::parse(settings);
  if (!settings.contains("backend")) parsed.backend = default_backend(parsed).name;
  if (!algorithm && is_calibrated_for_weights(*this, parsed)) parsed.algorithm = "gptq";
  return parsed;
}

}  // namespace assay
