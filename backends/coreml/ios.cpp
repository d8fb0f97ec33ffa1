#include "assay/backends/coreml/ios.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "assay/runtime/error.h"

namespace assay::mil {
namespace {

std::span<const Ios> versions() {
  using enum Feature;
  // clang-format off
  static const std::vector<Ios> table{
      {15, 12, 6, "CoreML5", {fp16},
       {"abs", "add", "cast", "concat", "const", "gather", "greater", "greater_equal", "identity", "linear",
        "matmul", "maximum", "minimum", "mul", "real_div", "reduce_max", "reduce_mean", "reshape", "rsqrt",
        "shape", "sigmoid", "slice_by_size", "softmax", "sub", "tile", "transpose"}},
      {16, 13, 7, "CoreML6", {fp16_edges, int8_weights},
       {"constexpr_affine_dequantize", "gather.batch_dims"}},
      {17, 14, 8, "CoreML7", {int8_activations},
       {"quantize", "dequantize", "gather.validate_indices"}},
      {18, 15, 9, "CoreML8", {grouped_weights, int4_weights, stateful_cache},
       {"constexpr_blockwise_shift_scale", "read_state", "write_state", "slice_update"}},
  };
  // clang-format on
  return table;
}

std::string_view name_of(Feature feature) {
  return std::array{
      "fp16",          "fp16 inputs and outputs", "8-bit weights", "8-bit activations", "weights in groups",
      "4-bit weights", "a stateful cache"}
      .at(static_cast<std::size_t>(feature));
}

const Ios& lowest_with(const Features& features) {
  return *std::ranges::find_if(versions(), [&](const Ios& ios) {
    return std::ranges::all_of(features, [&](Feature feature) { return ios.has(feature); });
  });
}

/// Those of the features that came with this version.
std::string name_new_features(const Ios& ios, const Features& features) {
  std::vector<std::string_view> names;
  for (const Feature feature : features) {
    if (ios.features.contains(feature)) names.push_back(name_of(feature));
  }
  return fmt::format("{}", fmt::join(names, " and "));
}

void add_features(const Scheme& scheme, Features& features) {
  if (!scheme.quantized()) return;
  if (scheme.bits == 4) {
    features.insert(Feature::int4_weights);
  } else {
    features.insert(scheme.group > 0 ? Feature::grouped_weights : Feature::int8_weights);
  }
}

}  // namespace

bool Ios::has(Feature feature) const {
  return std::ranges::any_of(
      versions(), [&](const Ios& ios) { return ios.version <= version && ios.features.contains(feature); });
}

bool Ios::has(std::string_view operation) const {
  return std::ranges::any_of(versions(), [&](const Ios& ios) {
    return ios.version <= version && std::ranges::count(ios.operations, operation) > 0;
  });
}

Features features_of(const Recipe& recipe) {
  Features features{Feature::fp16};
  add_features(recipe.linear_scheme(), features);
  add_features({.bits = recipe.embedding_bits, .group = recipe.embedding_group}, features);
  if (recipe.static_bits() > 0) features.insert(Feature::int8_activations);
  if (recipe.kv != KvMode::off && recipe.option("coreml_cache") == "state")
    features.insert(Feature::stateful_cache);
  return features;
}

Features features_of(const Recipe& recipe, const Graph& graph) {
  Features features = features_of(recipe);
  for (const Tensor& tensor : graph.tensors) add_features(tensor.scheme, features);
  return features;
}

const Ios& choose_ios(const Recipe& recipe, const Features& features) {
  const Ios& lowest = lowest_with(features);
  const std::string named = recipe.option("coreml_ios");
  for (const Ios& ios : versions()) {
    if (named != std::to_string(ios.version)) continue;
    if (ios.version >= lowest.version) return ios;
    throw InputError("iOS {} is too old for {}, which came with iOS {}; raise --coreml-ios, or leave it out",
                     named, name_new_features(lowest, features), lowest.version);
  }
  return lowest;
}

std::string describe(const Ios& ios, const Features& features) {
  const Ios& lowest = lowest_with(features);
  const std::string reason = &ios == &lowest ? "the lowest with " + name_new_features(ios, features)
                                             : fmt::format("as asked; iOS {} would do", lowest.version);
  return fmt::format("iOS {} or macOS {}, {}", ios.version, ios.macos, reason);
}

}  // namespace assay::mil
