#include "assay/harness/cli/stack/export_flags.h"

#include <algorithm>
#include <array>

#include "assay/backends/backends.h"
#include "assay/harness/cli/stack/arguments.h"
#include "assay/runtime/error.h"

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

std::optional<std::string> chosen_backend(const ExportFlags& flags) {
  if (!flags.xnnpack) return flags.backend;
  if (flags.backend.value_or("xnnpack") != "xnnpack")
    throw InputError("-X contradicts --backend {}", *flags.backend);
  return "xnnpack";
}

std::optional<std::string> chosen_kv_mode(const ExportFlags& flags) {
  if (flags.kv_mode == "off" && flags.kv_cache) throw InputError("-kv contradicts --kv_mode off");
  if (!flags.int8_cache && !flags.static_int8_cache) return flags.kv_mode;
  std::string implied = flags.static_int8_cache ? "kv8static" : "kv8";
  if (flags.kv_mode.value_or(implied) != implied) {
    throw InputError("--{}quantize_kv_cache contradicts --kv_mode {}",
                     flags.static_int8_cache ? "static_" : "", *flags.kv_mode);
  }
  return implied;
}

}  // namespace

std::vector<Option> ExportFlags::options() {
  return {
      {"-c,--checkpoint", &checkpoint, "A folder, a .pth file, a Hugging Face name, or \"bundled\"", true},
      {"-p,--params", &params, "A .pth file's params.json, if it is not beside it"},
      {"-t,--tokenizer_path", &tokenizer, "The tokenizer to carry; by default the checkpoint's"},
      {"-n,--output_name", &output_name, "The file to write; by default MODEL.assay"},
      {"-o,--output-dir", &output_folder, "The folder to write it in"},
      {"--backend", &backend, "By default the fastest that supports the recipe"},
      {"-X,--xnnpack", &xnnpack, "The same as --backend xnnpack"},
      {"-qmode,--quantization_mode", &qmode,
       "none (default), int8, 8da4w, 4w, torchao:8da<1-8>w or torchao:fpa<1-7>w"},
      {"-G,--group_size", &group_size, "32 (default), 64, 128, 256 or row"},
      {"-E,--embedding-quantize", &embedding, "BITS,GROUP, with 2 to 8 bits; group 0 is the whole row"},
      {"-d,--dtype-override", &dtype, "How floats are stored: fp32 (default), fp16 or bf16"},
      {"--algorithm", &algorithm, "How weights are rounded: search (default), hqq or rtn"},
      {"--kv_mode", &kv_mode, "off, kv (default), kv8 or kv8static"},
      {"-kv,--use_kv_cache", &kv_cache, "Keep a KV cache, which is the default"},
      {"--quantize_kv_cache", &int8_cache, "The same as --kv_mode kv8"},
      {"--static_quantize_kv_cache", &static_int8_cache, "The same as --kv_mode kv8static"},
      {"--disable_dynamic_shape", &static_shapes, "Take one token a call"},
      {"--max_context_length", &max_context, "Tokens that a session can hold"},
      {"--max_seq_length", &max_seq_len, "Tokens in one call"},
      {"--calibration_file", &calibration_file, "Text to calibrate on"},
      {"--calibration_data", &calibration_text, "The same, given in place"},
      {"--calibration_tokens", &calibration_tokens, "The most of that text to use"},
      {"--calibration_seq_length", &calibration_sequence, "The length of the sequences that it is cut into"},
      {"-m,--metadata", &metadata, "A JSON object; get_bos_id and get_eos_ids set those ids"},
      {"--model", &family, "ExecuTorch's name for the family; the checkpoint decides"},
      {"--use_shared_embedding", &shared_embedding, "Fail unless the head is tied, and so stored once"},
      {"--use_sdpa_with_kv_cache", &always_on, "Always so: attention is one operation"},
      {"--xnnpack-extended-ops", &always_on, "Always so: XNNPACK runs every linear layer"},
      {"--generate_full_logits", &always_on, "Always so: a program can give every token's logits"},
      {"--threads", &threads, "By default, one for each fast core"},
      {"-v,--verbose", &verbose, "Also print the resolved recipe"},
      json_option(json),
  };
}

std::vector<RefusedFlags> ExportFlags::refused() {
  return {
      {"-V,--vulkan,--vulkan-force-fp16,--mps,--mlx,--coreml,--coreml-enable-state,--coreml-preserve-sdpa,"
       "--coreml-quantize,--coreml-ios,--coreml-compute-units,--qnn,--soc_model,--num_sharding,--openvino",
       "Assay has no back end for that target"},
      {"--pt2e_quantize", "use -qmode"},
      {"--calibration_tasks,--calibration_limit", "give the text itself with --calibration_file"},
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
  Settings settings{{"shapes", static_shapes ? "static" : "dynamic"}};
  const std::map<std::string, std::optional<std::string>> given{{"backend", chosen_backend(*this)},
                                                                {"qmode", qmode},
                                                                {"group_size", group_size},
                                                                {"embedding", embedding},
                                                                {"dtype", dtype},
                                                                {"algorithm", algorithm},
                                                                {"kv", chosen_kv_mode(*this)},
                                                                {"max_context", max_context},
                                                                {"max_seq_len", max_seq_len}};
  for (const auto& [key, value] : given) {
    if (value) settings[key] = *value;
  }
  Recipe parsed = Recipe::parse(settings);
  if (!settings.contains("backend")) parsed.backend = default_backend(parsed).name;
  return parsed;
}

}  // namespace assay
