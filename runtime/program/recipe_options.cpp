#include "assay/runtime/program/recipe_options.h"

#include <algorithm>

namespace assay {
namespace {

bool has_integer_weights(const Recipe& recipe) { return recipe.linear_scheme().quantized(); }
bool has_static_activations(const Recipe& recipe) { return recipe.static_bits() > 0; }
bool has_integer_inputs(const Recipe& recipe) {
  return has_static_activations(recipe) || recipe.linear_scheme().activation_bits > 0;
}
bool has_native_int8_inputs(const Recipe& recipe) {
  return recipe.backend == "native" && recipe.linear_scheme().activation_bits > 0;
}
bool for_xnnpack(const Recipe& recipe) { return recipe.backend == "xnnpack"; }
bool for_executorch(const Recipe& recipe) {
  return for_xnnpack(recipe) && recipe.option("container") == "pte";
}
bool for_qnn(const Recipe& recipe) { return recipe.backend == "qnn"; }
bool for_qnn_hybrid(const Recipe& recipe) { return for_qnn(recipe) && recipe.hybrid; }
bool for_coreml(const Recipe& recipe) { return recipe.backend == "coreml"; }
bool for_static_coreml(const Recipe& recipe) { return for_coreml(recipe) && has_static_activations(recipe); }

}  // namespace

std::span<const RecipeOption> recipe_options() {
  // clang-format off
  static const std::vector<RecipeOption> options{
      {"precision", "", {}, has_integer_weights,
       "PATTERN=BITS[,GROUP] for the tensors that it matches; join several with ';'"},
      {"target_size", "", {}, has_integer_weights, "Spend this file size, such as 90MB, where it helps most"},
      {"target_bits", "", {}, has_integer_weights, "The same in bits per weight, such as 4.5"},
      {"activation_group", "32", {"32", "64", "128", "256", "token"}, has_native_int8_inputs,
       "The int8 inputs that share a scale on native"},
      {"observer", "mse", {"minmax", "percentile", "mse"}, has_static_activations,
       "How static 8-bit ranges are chosen"},
      {"transforms", "all", {"none", "smooth", "all"}, has_integer_inputs,
       "What is done to make activations easier to round; all also rotates a static residual stream"},
      {"container", "assay", {"assay", "pte"}, for_xnnpack, "The file's format; a name that ends in .pte sets it"},
      {"logits", "last", {"last", "all"}, for_executorch, "The tokens of a call that a .pte gives logits for"},
      {"soc_model", "SM8650", {"SM8550", "SM8650", "SM8750", "SM8850"}, for_qnn, "The chip to compile for"},
      {"num_sharding", "auto", {}, for_qnn, "Graphs to cut the model into; auto is the fewest that each take 10 ms"},
      {"shard_times", "", {}, for_qnn, "SHARDS:MS for the slowest shard on a real device, such as 1:12.5,2:6.4"},
      {"weight_sharing", "on", {"on", "off"}, for_qnn_hybrid,
       "Whether both graphs use one copy of the weights, which the emulator cannot load"},
      {"prefill_ar_len", "32", {}, for_qnn_hybrid, "Tokens in a call of the prefill graph"},
      {"htp_performance_mode", "burst",
       {"burst", "sustained_high_performance", "high_performance", "balanced", "power_saver"}, for_qnn,
       "The NPU's clocks"},
      {"coreml_ios", "auto", {"auto", "15", "16", "17", "18"}, for_coreml, "The oldest iOS to run on"},
      {"coreml_compute_units", "cpu_and_gpu", {"cpu_only", "cpu_and_gpu", "cpu_and_ne", "all"}, for_coreml,
       "Where Core ML may run the model"},
      {"coreml_cache", "auto", {"auto", "state"}, for_coreml, "auto makes the KV cache state where the iOS allows"},
      {"coreml_activations", "uint8", {"uint8", "int8"}, for_static_coreml, "The type of quantized activations"},
      {"coreml_output", "package", {"package", "simulation"}, for_coreml,
       "A simulation has the package's weights, and runs here; a name that ends in .assay sets it"},
  };
  // clang-format on
  return options;
}

const RecipeOption* find_recipe_option(std::string_view key) {
  const auto options = recipe_options();
  const auto found = std::ranges::find(options, key, &RecipeOption::key);
  return found == options.end() ? nullptr : &*found;
}

}  // namespace assay
