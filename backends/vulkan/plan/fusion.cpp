#include "assay/backends/vulkan/plan/fusion.h"

#include <algorithm>

namespace assay::vulkan {
namespace {

/// The reader of a block's result. Values do not outlive their block, so nothing is fused across its end.
constexpr int next_block = -1;

}  // namespace

Fusion::Fusion(const Graph& graph) : graph_(graph), readers_(graph.nodes.size()) {
  for (const Block& block : graph.blocks) readers_[block.end - 1].push_back(next_block);
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const int input : graph.nodes[node].inputs) readers_[input].push_back(node);
  }
}

bool Fusion::feeds_only_linears(int norm) const {
  const Node& node = graph_.nodes[norm];
  const auto is_linear = [&](int reader) {
    return reader != next_block && graph_.nodes[reader].op == Op::linear;
  };
  return graph_.tensors[node.tensors[0]].columns == node.width &&
         std::ranges::all_of(readers_[norm], is_linear);
}

bool Fusion::feeds_only_attention(int rope) const {
  if (readers_[rope].size() != 1 || readers_[rope][0] == next_block) return false;
  const Node& reader = graph_.nodes[readers_[rope][0]];
  return reader.op == Op::attention && reader.inputs[2] != rope;
}

bool Fusion::ends_in_add(NodeRange linears) const {
  const auto [linear, next] = linears;
  return next == linear + 1 && readers_[linear] == std::vector{next} && graph_.nodes[next].op == Op::add;
}

bool Fusion::ends_in_swiglu(NodeRange linears) const {
  const auto [gate, next] = linears;
  return next == gate + 2 && consumes(next, Op::swiglu, {gate, gate + 1});
}

bool Fusion::ends_in_attention(NodeRange linears) const {
  const auto [q, next] = linears;
  return next == q + 3 && consumes(next, Op::rope, {q}) && consumes(next + 1, Op::rope, {q + 1}) &&
         consumes(next + 2, Op::attention, {next, next + 1, q + 2});
}

bool Fusion::consumes(int node, Op op, const std::vector<int>& inputs) const {
  return std::ranges::all_of(inputs, [&](int input) { return readers_[input] == std::vector{node}; }) &&
         graph_.nodes[node].op == op && graph_.nodes[node].inputs == inputs;
}

}  // namespace assay::vulkan
