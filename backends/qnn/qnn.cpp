#include "assay/backends/qnn/qnn.h"

#include "assay/backends/native/native.h"
#include "assay/backends/qnn/engine.h"
#include "assay/backends/qnn/htp.h"
#include "assay/backends/qnn/packager.h"
#include "assay/backends/qnn/sharding.h"
#include "assay/runtime/error.h"
#include "assay/runtime/program/qmode.h"

namespace assay {
namespace {

std::optional<std::string> unsupported(const Recipe& recipe) {
  if (recipe.static_bits() == 0) {
    return "the NPU needs static activations: 16a8w, 16a4w_block, 16a4w, 8a8w or 8a4w";
  }
  if (recipe.kv == KvMode::int8 || recipe.kv == KvMode::int8_static) {
    return "its KV cache is always 8-bit; choose the mode kv, hybrid or prefill";
  }
  return qnn::missing_libraries();
}

/// The NPU multiplies by rows of up to 8 bits, or by whole blocks of up to 4.
void fit_scheme(Tensor& matrix) {
  Scheme& scheme = matrix.scheme;
  if (!scheme.quantized() || !scheme.symmetric || !scheme.levels.empty()) {
    throw InputError("the NPU cannot multiply by '{}' as {}; give it 4 or 8 bits", matrix.name,
                     describe(scheme));
  }
  if (scheme.bits > 4) scheme.group = 0;
  if (scheme.groups(matrix.columns) == 1) return;
  scheme.scale_steps = block_scale_steps;
  // A short last block is also taken without complaint.
  if (matrix.columns % scheme.group != 0) {
    std::string fitting;
    for (int group = 32; group <= 256 && matrix.columns % group == 0; group *= 2)
      fitting += fmt::format("{}, ", group);
    throw InputError(
        "the NPU needs whole blocks, and '{}' has rows of {}; the group sizes that fit are: {}row",
        matrix.name, matrix.columns, fitting);
  }
}

void lower(Graph& graph, const Recipe& recipe) {
  for (const Node& node : graph.nodes) {
    if (node.op == Op::linear) fit_scheme(graph.tensors[node.tensors[0]]);
  }
  // So that the CPU simulates it at native's speed, and the recipe has the same weights on both.
  native_backend.lower(graph, recipe);
  // What cannot be cut is refused now, not after calibrating.
  qnn::plan_shards(graph, recipe);
}

}  // namespace

constexpr Backend qnn_backend{
    .name = "qnn",
    .unsupported = unsupported,
    .lower = lower,
    .load = qnn::load,
    .unavailable = qnn::missing_libraries,
    .packager = [](const Recipe&) -> Packager { return qnn::package; },
    .usual_settings = [] { return Settings{{"kv", "hybrid"}}; },
    // Every call reads the whole of a fixed cache, or without one runs the whole context.
    .usual_context = [](const Recipe& recipe) { return recipe.kv != KvMode::off ? 1024 : 128; },
};

}  // namespace assay
