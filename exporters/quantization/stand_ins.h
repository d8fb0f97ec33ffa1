#pragma once

#include <vector>

#include "assay/runtime/program/graph.h"

// Graphs that native's kernels run in place of any back end's, while an export is under way. Their tensors
// have the indices of the original's.
namespace assay {

/// The node whose value this one is, before any quantize steps.
int unquantized(const Graph& graph, int node);

/// With the same nodes and weights.
Graph quantized_stand_in(Graph graph);

/// With every weight and value in fp32.
struct FloatStandIn {
  explicit FloatStandIn(const Graph& original);

  Graph graph;
  std::vector<int> nodes;  ///< By the original's node, the one here that gives its value.
};

}  // namespace assay
