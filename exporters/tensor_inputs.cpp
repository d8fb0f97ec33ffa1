#include "assay/exporters/tensor_inputs.h"

#include <algorithm>

#include "assay/exporters/model/rope_pair.h"
#include "assay/exporters/quantization/stand_ins.h"

namespace assay {
namespace {

// Other text reaches a little further than the calibration text did, and clipping costs more than a coarser
// step.
constexpr float value_headroom = 1.25F;

/// The int8 step of each channel of an attention's keys or values.
std::vector<float> cache_scales(const Calibration& calibration, const Node& source) {
  const std::vector<float>& largest = calibration.statistics_of(source).max_abs;
  std::vector<float> scales(largest.size());
  for (std::size_t i = 0; i < scales.size(); ++i) {
    float range = largest[i] * value_headroom;
    if (source.op == Op::rope) {
      // Later positions turn a pair further than calibration saw, so each channel gets the pair's whole
      // reach.
      range = rope_pair_reach(largest, i, source.head_dim);
    }
    scales[i] = std::max(range, 1e-6F) / 127;
  }
  return scales;
}

}  // namespace

std::vector<TensorInput> gather_inputs(const Checkpoint& checkpoint, const Manifest& manifest,
                                       const Calibration* calibration) {
  const Graph& graph = manifest.graph;
  std::vector<TensorInput> inputs;
  inputs.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors) {
    inputs.push_back({source_of(checkpoint, tensor), {parse_algorithm(manifest.recipe.algorithm)}});
  }
  if (calibration == nullptr) return inputs;

  for (const Node& node : graph.nodes) {
    if (node.op == Op::linear && manifest.recipe.algorithm == "search") {
      inputs[node.tensors[0]].rounding.mean_square =
          calibration->statistics_of(graph.nodes[unquantized(graph, node.inputs[0])]).mean_square;
    }
    for (std::size_t i = 0; node.op == Op::attention && i < node.tensors.size(); ++i) {
      inputs[node.tensors[i]].source =
          [scales = cache_scales(*calibration, graph.nodes[unquantized(graph, node.inputs[i + 1])])](
              int, std::span<float> values) { std::ranges::copy(scales, values.begin()); };
    }
  }
  return inputs;
}

}  // namespace assay
