#pragma once

#include <map>
#include <vector>

#include "assay/backends/cpu/plan.h"
#include "assay/backends/vulkan/plan/pages.h"
#include "assay/runtime/program/program.h"

namespace assay::vulkan {

/// Consecutive panels of a stack that fit one binding.
struct Slab {
  Address address;
  int first_row = 0;
  int rows = 0;
};

/// Matrices of one scheme that multiply the same input, one above the other, each padded to whole panels.
struct Stack {
  std::vector<int> tensors;
  std::vector<int> first_rows;
  Tensor whole;
  std::vector<Slab> slabs;
};

/// Where a graph's tensors lie on the device. Matrices keep the program's bytes; vectors are widened to fp32.
class WeightLayout {
 public:
  /// Throws CannotRunHere when even one panel exceeds a binding.
  WeightLayout(const Graph& graph, const Plan& plan, const Weights& weights, std::uint64_t binding_bytes);

  const std::vector<Stack>& stacks() const { return stacks_; }
  const Pages& pages() const { return pages_; }

  /// The start of the buffer of values.
  const std::vector<float>& vectors() const { return vectors_; }

  /// For an embedding, or the first linear of a step.
  const Stack& stack_of(int node) const { return stacks_[stack_by_node_.at(node)]; }

  /// The first word of a norm's gain, of the biases of a step's linears, or of a static cache's key scales,
  /// which its value scales follow. `none` if the node has no such thing.
  std::uint32_t vector_of(int node) const { return vector_by_node_[node]; }

 private:
  int find_or_stack(const Graph& graph, const std::vector<int>& tensors);
  void add_vector(const Tensor& tensor, const Weights& weights, int node, int first, int length);

  std::uint64_t binding_bytes_;
  Pages pages_;
  std::vector<Stack> stacks_;
  std::vector<float> vectors_;
  std::map<int, int> stack_by_node_;
  std::vector<std::uint32_t> vector_by_node_;
};

}  // namespace assay::vulkan
