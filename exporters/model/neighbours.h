#pragma once

#include <vector>

#include "assay/runtime/program/graph.h"

// Questions about the graph that build_decoder() gives.
namespace assay {

/// The weights of the linears whose input is `node`.
inline std::vector<const Tensor*> matrices_reading(const Graph& graph, int node) {
  std::vector<const Tensor*> matrices;
  for (const Node& reader : graph.nodes) {
    if (reader.op == Op::linear && reader.inputs[0] == node)
      matrices.push_back(&graph.tensors[reader.tensors[0]]);
  }
  return matrices;
}

/// False for any other operation, and for the norms of queries and keys.
inline bool normalizes_residual(const Graph& graph, const Node& node) {
  return node.op == Op::rms_norm && graph.nodes[node.inputs[0]].op != Op::linear;
}

}  // namespace assay
