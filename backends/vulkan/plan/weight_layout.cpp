#include "assay/backends/vulkan/plan/weight_layout.h"

#include <algorithm>

#include "assay/backends/cannot_run_here.h"
#include "assay/runtime/program/layout.h"

namespace assay::vulkan {
namespace {

// A dispatch may have 65,535 workgroups, and each gives at least four rows.
constexpr std::uint64_t most_panels = 65535 * 4 / PanelLayout::rows;

}  // namespace

WeightLayout::WeightLayout(const Graph& graph, const Plan& plan, const Weights& weights,
                           std::uint64_t binding_bytes)
    : binding_bytes_(binding_bytes), pages_(binding_bytes), vector_by_node_(graph.nodes.size(), none) {
  for (const auto [begin, end] : plan.steps) {
    const Node& node = graph.nodes[begin];
    if (node.op == Op::embedding || node.op == Op::linear) {
      std::vector<int> matrices;
      for (int i = begin; i < end; ++i) matrices.push_back(graph.nodes[i].tensors[0]);
      stack_by_node_[begin] = find_or_stack(graph, matrices);
      const Stack& stack = stack_of(begin);
      for (int i = begin; i < end; ++i) {
        if (graph.nodes[i].tensors.size() == 1) continue;
        const Tensor& bias = graph.tensors[graph.nodes[i].tensors[1]];
        add_vector(bias, weights, begin, stack.first_rows[i - begin], stack.whole.rows);
      }
    } else if (node.op != Op::rope) {
      const int count = static_cast<int>(node.tensors.size());
      for (int i = 0; i < count; ++i) {
        const Tensor& vector = graph.tensors[node.tensors[i]];
        add_vector(vector, weights, begin, i * vector.columns, count * vector.columns);
      }
    }
  }
}

int WeightLayout::find_or_stack(const Graph& graph, const std::vector<int>& tensors) {
  // A tied head finds the embedding's table.
  const auto found = std::ranges::find(stacks_, tensors, &Stack::tensors);
  if (found != stacks_.end()) return static_cast<int>(found - stacks_.begin());

  Stack stack{.tensors = tensors, .whole = graph.tensors[tensors[0]]};
  stack.whole.rows = 0;
  for (const int tensor : tensors) {
    stack.first_rows.push_back(stack.whole.rows);
    stack.whole.rows += static_cast<int>(round_up(graph.tensors[tensor].rows, PanelLayout::rows));
  }

  const PanelLayout layout(stack.whole);
  const auto slab_panels = static_cast<int>(std::min(binding_bytes_ / layout.panel_bytes, most_panels));
  if (slab_panels == 0) throw CannotRunHere("the rows of '{}' are too long for this GPU", stack.whole.name);
  for (int first = 0; first < layout.panels; first += slab_panels) {
    const int panels = std::min(slab_panels, layout.panels - first);
    stack.slabs.push_back(
        {pages_.place(panels * layout.panel_bytes), first * PanelLayout::rows, panels * PanelLayout::rows});
  }
  stacks_.push_back(std::move(stack));
  return static_cast<int>(stacks_.size()) - 1;
}

/// Puts the tensor `first` floats into the node's vector, which is `length` floats long and otherwise zero.
void WeightLayout::add_vector(const Tensor& tensor, const Weights& weights, int node, int first, int length) {
  if (vector_by_node_[node] == none) {
    vector_by_node_[node] = vectors_.size() / 4;
    vectors_.resize(vectors_.size() + round_up(length, PanelLayout::chunk_columns));
  }
  read_row(tensor, weights.data(tensor), 0,
           std::span(vectors_).subspan(std::size_t{4} * vector_by_node_[node] + first, tensor.columns));
}

}  // namespace assay::vulkan
