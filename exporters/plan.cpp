#include "assay/exporters/plan.h"

#include <algorithm>

#include "assay/backends/backends.h"
#include "assay/exporters/budget/target.h"
#include "assay/exporters/model/decoder.h"
#include "assay/exporters/transforms/transforms.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

int default_context(const Recipe& recipe) {
  const Backend& backend = find_backend(recipe.backend);
  if (const int own = backend.usual_context != nullptr ? backend.usual_context(recipe) : 0; own > 0)
    return own;
  // A cache costs memory only as it fills. Without one every call runs the whole sequence, padded if static.
  if (recipe.kv != KvMode::off) return 8192;
  return recipe.dynamic_shapes ? 2048 : 128;
}

Recipe resolve_limits(Recipe recipe, const ModelConfig& config) {
  if (recipe.max_context == 0) {
    const int usual = default_context(recipe);
    recipe.max_context = std::max(recipe.max_seq_len,
                                  config.max_positions > 0 ? std::min(usual, config.max_positions) : usual);
    if (recipe.kv == KvMode::off && recipe.max_seq_len > 0) recipe.max_context = recipe.max_seq_len;
  }
  if (recipe.kv == KvMode::off || recipe.max_seq_len == 0) recipe.max_seq_len = recipe.max_context;
  if (recipe.kv != KvMode::off && !recipe.dynamic_shapes && !recipe.hybrid) recipe.max_seq_len = 1;
  return recipe;
}

/// A tied table is stored once, so it has one scheme for both of its jobs. Unless the user chooses, that is 8
/// bits: the table is a small model's most sensitive matrix.
Scheme table_scheme(const Recipe& recipe, bool tied) {
  const Scheme linear = recipe.linear_scheme();
  Scheme scheme{.bits = recipe.embedding_bits, .group = recipe.embedding_group, .float_type = recipe.dtype};
  if ((tied && linear.quantized()) || recipe.static_bits() > 0) {
    if (!scheme.quantized()) scheme.bits = 8;
    scheme.activation_bits = linear.activation_bits;
  }
  return scheme;
}

void assign_schemes(Graph& graph, const Recipe& recipe, bool tied, const Schemes& chosen) {
  const int table = graph.nodes.front().tensors[0];
  for (Tensor& tensor : graph.tensors) {
    if (tensor.name != rope_tensor) tensor.scheme.float_type = recipe.dtype;
  }
  for (const Node& node : graph.nodes) {
    if (node.op == Op::linear) graph.tensors[node.tensors[0]].scheme = recipe.linear_scheme();
  }
  // As a tied head does, that of an integer target keeps 8 bits.
  if (recipe.static_bits() > 0)
    graph.tensors[graph.nodes.back().tensors[0]].scheme = {.bits = 8, .float_type = recipe.dtype};
  graph.tensors[table].scheme = table_scheme(recipe, tied);
  for (const Schemes& schemes : {pinned_schemes(graph, recipe), chosen}) {
    for (const auto& [matrix, scheme] : schemes) graph.tensors[matrix].scheme = scheme;
  }
  for (Tensor& tensor : graph.tensors) {
    Scheme& scheme = tensor.scheme;
    scheme.signed_scales = scheme.quantized() && scheme.symmetric &&
                           (recipe.algorithm == "search" || recipe.algorithm == "gptq") &&
                           recipe.static_bits() == 0;
  }
}

void assign_cache(Graph& graph, const Recipe& recipe) {
  graph.kv = recipe.kv;
  graph.kv_type = recipe.dtype;
  for (Node& node : graph.nodes) {
    if (node.op != Op::attention || recipe.kv != KvMode::int8_static) continue;
    for (const char* part : {".key_scales", ".value_scales"}) {
      node.tensors.push_back(static_cast<int>(graph.tensors.size()));
      graph.tensors.push_back({node.name + part, 1, graph.nodes[node.inputs[1]].width});
    }
  }
}

/// A resolved recipe drops what means nothing to it, which here would give a far larger file than was asked
/// for.
void require_integer_weights(const Recipe& recipe) {
  for (const char* key : {"precision", "target_size", "target_bits"}) {
    if (!recipe.option(key).empty() && !recipe.linear_scheme().quantized()) {
      throw InputError("{} needs a qmode that quantizes, such as 8da4nl", key);
    }
  }
}

}  // namespace

Manifest plan_export(const ModelConfig& config, const Recipe& recipe) {
  return plan_export(config, recipe, {});
}

Manifest plan_export(const ModelConfig& config, const Recipe& recipe, const Schemes& chosen) {
  const Backend& backend = find_backend(recipe.backend);
  if (const auto reason = backend.unsupported(recipe)) {
    throw InputError("cannot export {} for {}: {}", recipe.qmode, backend.name, *reason);
  }
  require_integer_weights(recipe);
  ModelConfig exported = config;
  exported.tied = config.tied && !rotates_residual(recipe);
  Manifest manifest{.recipe = Recipe::parse(resolve_limits(recipe, config).settings()),
                    .graph = build_decoder(exported)};
  assign_schemes(manifest.graph, manifest.recipe, exported.tied, chosen);
  assign_cache(manifest.graph, manifest.recipe);
  backend.lower(manifest.graph, manifest.recipe);
  manifest.graph.validate();
  // A target that is no size is refused now, not after calibrating.
  size_target(manifest.recipe, manifest.graph);
  return manifest;
}

}  // namespace assay
