#pragma once

#include <cstddef>
#include <vector>

#include "assay/runtime/program/graph.h"

namespace assay {

/// Nodes [begin, end) of a graph. They read nothing outside but node begin - 1, and give node end - 1.
struct NodeRange {
  int begin = 0;
  int end = 0;
};

/// The order of work and the places of values for a range of nodes, decided before anything runs.
struct Plan {
  struct Value {
    /// In floats for each token: with n tokens, the value starts n * offset floats into the arena. A decode
    /// step thus touches one compact stretch, however long a prefill may be.
    std::size_t offset = 0;

    /// No attention comes after it, so only the rows that the caller wants are needed.
    bool tail = false;
  };

  /// One node each; or a run of linears that share their input and scheme; or a run of quantize nodes that
  /// give the same value, which is then computed and held once.
  std::vector<NodeRange> steps;

  /// By node. The range's result goes straight to the caller, and has no place here.
  std::vector<Value> values;

  std::size_t floats_per_token = 0;
};

Plan make_plan(const Graph& graph, NodeRange range);

}  // namespace assay
