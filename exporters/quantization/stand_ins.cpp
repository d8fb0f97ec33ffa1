#include "assay/exporters/quantization/stand_ins.h"

#include <utility>

#include "assay/runtime/program/layout.h"

namespace assay {

int unquantized(const Graph& graph, int node) {
  while (graph.nodes[node].op == Op::quantize) node = graph.nodes[node].inputs[0];
  return node;
}

Graph quantized_stand_in(Graph graph) {
  for (const Node& node : graph.nodes) {
    if (node.op != Op::linear) continue;
    Tensor& matrix = graph.tensors[node.tensors[0]];
    matrix.layout = Layout::panels;
    Scheme& scheme = matrix.scheme;
    if (scheme.activation_bits > 0 && scheme.activation_group == 0)
      scheme.activation_group = PanelLayout::chunk_columns;
  }
  return graph;
}

FloatStandIn::FloatStandIn(const Graph& original) : graph{.tensors = original.tensors} {
  for (Tensor& tensor : graph.tensors) tensor.scheme = {};
  for (Node node : original.nodes) {
    for (int& input : node.inputs) input = nodes[input];
    nodes.push_back(node.op == Op::quantize ? node.inputs[0] : static_cast<int>(graph.nodes.size()));
    if (node.op == Op::quantize) continue;
    node.grid = {};
    if (node.op == Op::attention) node.tensors.clear();
    graph.nodes.push_back(std::move(node));
  }
  const auto moved = [&](int node) { return node == 0 ? 0 : nodes[node - 1] + 1; };
  for (const Block& block : original.blocks)
    graph.blocks.push_back({block.name, moved(block.begin), moved(block.end)});
  graph = quantized_stand_in(std::move(graph));
}

}  // namespace assay
