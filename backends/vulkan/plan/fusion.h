#pragma once

#include <vector>

#include "assay/backends/cpu/plan.h"

namespace assay::vulkan {

/// Finds the operations that a neighbour can take on, because nothing else reads the values between them.
class Fusion {
 public:
  explicit Fusion(const Graph& graph);

  /// A norm of whole rows that only linears read.
  bool feeds_only_linears(int norm) const;

  /// A RoPE that only gives an attention its queries or keys.
  bool feeds_only_attention(int rope) const;

  /// One linear, then its addition to another value.
  bool ends_in_add(NodeRange linears) const;

  /// A gate and an up projection, then their SwiGLU.
  bool ends_in_swiglu(NodeRange linears) const;

  /// Queries, keys and values, then RoPE on the first two, then their attention.
  bool ends_in_attention(NodeRange linears) const;

 private:
  /// Whether the node does `op` on just those inputs, and is their only reader.
  bool consumes(int node, Op op, const std::vector<int>& inputs) const;

  const Graph& graph_;
  std::vector<std::vector<int>> readers_;
};

}  // namespace assay::vulkan
