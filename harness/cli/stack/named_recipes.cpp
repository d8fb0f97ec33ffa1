#include "assay/harness/cli/stack/named_recipes.h"

#include <fmt/format.h>

#include <vector>

#include "assay/runtime/error.h"

namespace assay {
namespace {

struct NamedRecipe {
  std::string_view flag;
  std::string_view name;
  Settings settings;
};

std::vector<NamedRecipe> named_recipes() {
  constexpr std::string_view pt2e = "--pt2e_quantize";
  return {
      {pt2e, "xnnpack_dynamic", {{"qmode", "torchao:8da8w"}, {"group_size", "row"}}},
      {pt2e, "xnnpack_dynamic_qc4", {{"qmode", "8da4w"}, {"group_size", "row"}}},
      {pt2e, "vulkan_8w", {{"qmode", "int8"}}},
      {pt2e, "qnn_8a8w", {{"qmode", "8a8w"}}},
      {pt2e, "qnn_16a8w", {{"qmode", "16a8w"}}},
      {pt2e, "qnn_16a4w", {{"qmode", "16a4w"}}},
      {pt2e, "qnn_16a4w_block", {{"qmode", "16a4w_block"}}},
      {pt2e, "coreml_c4w", {{"qmode", "4w"}, {"group_size", "row"}}},
      {pt2e, "coreml_8a_c8w", {{"qmode", "8a8w"}}},
      {pt2e, "coreml_8a_c4w", {{"qmode", "8a4w"}}},
      // ExecuTorch quantizes these two as for XNNPACK, whose activations are signed.
      {pt2e, "coreml_baseline_8a_c8w", {{"qmode", "8a8w"}, {"coreml_activations", "int8"}}},
      {pt2e, "coreml_baseline_8a_c4w", {{"qmode", "8a4w"}, {"coreml_activations", "int8"}}},
      {"--coreml-quantize", "b4w", {{"qmode", "4w"}, {"group_size", "32"}}},
      {"--coreml-quantize", "c4w", {{"qmode", "4w"}, {"group_size", "row"}}},
  };
}

}  // namespace

Settings named_recipe(std::string_view flag, std::string_view name) {
  std::vector<std::string_view> names;
  for (const NamedRecipe& recipe : named_recipes()) {
    if (recipe.flag != flag) continue;
    if (recipe.name == name) return recipe.settings;
    names.push_back(recipe.name);
  }
  throw InputError("{} '{}' is not one of {}", flag, name, fmt::format("{}", fmt::join(names, ", ")));
}

}  // namespace assay
