#include "assay/exporters/quantization/gptq/stages.h"

#include <algorithm>

#include "assay/exporters/quantization/stand_ins.h"

namespace assay {
namespace {

std::optional<GptqStage::Residual> residual_of(const Graph& graph, int linear) {
  for (int node = linear + 1, result = linear; node < std::ssize(graph.nodes); ++node) {
    const std::vector<int>& inputs = graph.nodes[node].inputs;
    if (std::ranges::count(inputs, result) == 0) continue;
    if (graph.nodes[node].op == Op::quantize) {
      result = node;
      continue;
    }
    const int addend = inputs.front() == result ? inputs.back() : inputs.front();
    if (graph.nodes[node].op == Op::add && addend < linear) return GptqStage::Residual{node, addend};
    break;
  }
  return std::nullopt;
}

}  // namespace

std::vector<GptqStage> gptq_stages(const Graph& graph) {
  std::vector<GptqStage> stages;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (node.op != Op::linear || !graph.tensors[node.tensors[0]].scheme.quantized()) continue;
    if (stages.empty() || unquantized(graph, stages.back().input) != unquantized(graph, node.inputs[0]))
      stages.push_back({node.inputs[0]});
    GptqStage& stage = stages.back();
    stage.linears.push_back(index);
    stage.residual = stage.linears.size() == 1 ? residual_of(graph, index) : std::nullopt;
    stage.tied = node.tensors[0] == graph.nodes.front().tensors[0];
  }
  return stages;
}

}  // namespace assay
