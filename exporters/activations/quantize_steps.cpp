#include "assay/exporters/activations/quantize_steps.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "assay/backends/backends.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

// The most rounding noise, relative to a usual token, that a linear's input or output may take from 8 bits.
// To second order on SmolLM2-135M, the 23 down projections whose inputs are below the limit cost a KL of
// 0.005 together, and the other 7 would cost 0.07. Among outputs, the worst alone would cost tenths.
constexpr float most_input_noise = 0.07F;
constexpr float most_output_noise = 0.05F;

// Other text reaches further than the calibration text did. A 16-bit grid gets the most headroom that keeps
// its noise negligible.
constexpr float negligible_noise = 1e-3F;
constexpr float least_headroom = 1.2F;
constexpr float most_headroom = 2;

/// For a value that is always zero.
constexpr float finest_step = 1e-12F;

float relative_noise(const ValueRange& value, int bits) {
  return std::ldexp(value.seen.width(), -bits) / std::sqrt(12.0F) / value.usual_size;
}

Grid grid_over(Range range, int bits) {
  const float scale = std::max(range.width() / static_cast<float>((1 << bits) - 1), finest_step);
  return {bits, scale, static_cast<int>(std::lround(-range.low / scale))};
}

Grid symmetric_grid(float reach, int bits) {
  const int zero_point = 1 << (bits - 1);
  return {bits, std::max(reach / static_cast<float>(zero_point - 1), finest_step), zero_point};
}

Grid wide_grid(const ValueRange& value) {
  const float headroom =
      std::clamp(negligible_noise / relative_noise(value, 16), least_headroom, most_headroom);
  return grid_over({value.seen.low * headroom, value.seen.high * headroom}, 16);
}

Grid cache_grid(const ValueRange& value) {
  return symmetric_grid(std::max(-value.kept.low, value.kept.high), 8);
}

/// Copies a graph's nodes, with quantize nodes between them.
class Rewriter {
 public:
  Rewriter(const Graph& graph, const Recipe& recipe, const Ranges& ranges)
      : graph_(graph),
        ranges_(ranges),
        narrow_linears_(recipe.static_bits() == 8),
        wide_steps_(find_backend(recipe.backend).has_wide_steps),
        places_(graph.nodes.size()) {}

  /// Adds the nodes of a block, and returns the block that they make.
  Block add(const Block& block) {
    const int begin = static_cast<int>(nodes_.size());
    for (int first = block.begin, end = first; first < block.end; first = end) {
      for (++end; end < block.end && are_siblings(first, end);) ++end;
      add_siblings(first, end);
    }
    return {block.name, begin, static_cast<int>(nodes_.size())};
  }

  std::vector<Node> nodes() && { return std::move(nodes_); }

 private:
  bool are_siblings(int a, int b) const {
    return graph_.nodes[a].op == Op::linear && graph_.nodes[b].op == Op::linear &&
           graph_.nodes[a].inputs == graph_.nodes[b].inputs;
  }

  void add_siblings(int first, int end) {
    std::vector<Node> siblings;
    for (int node = first; node < end; ++node) siblings.push_back(with_inputs(node));
    for (int node = first; node < end; ++node) places_[node] = append(std::move(siblings[node - first]));
    for (int node = first; node < end; ++node)
      places_[node] = on_grid(places_[node], output_grid(node), graph_.nodes[node].name + ".quantized");
  }

  /// The node, reading the new graph, to which any steps that it needs are added.
  Node with_inputs(int index) {
    const std::vector<int>& sources = graph_.nodes[index].inputs;
    Node node = graph_.nodes[index];
    for (int& input : node.inputs) input = places_[input];
    if (is_narrow(index))
      node.inputs[0] = on_grid(node.inputs[0], grid_over(range(sources[0]).kept, 8), node.name + ".input");
    if (node.op != Op::attention) return node;

    node.inputs[1] = on_grid(node.inputs[1], cache_grid(range(sources[1])), node.name + ".keys");
    node.inputs[2] = on_grid(node.inputs[2], cache_grid(range(sources[2])), node.name + ".values");
    // No score exceeds the product of two lengths, and real ones stay far below it.
    const float bound = range(sources[0]).longest_head * range(sources[1]).longest_head /
                        std::sqrt(static_cast<float>(node.head_dim));
    if (wide_steps_) node.grid = symmetric_grid(bound, 16);
    return node;
  }

  Grid output_grid(int node) const {
    if (is_narrow(node)) return fills_cache(node) ? cache_grid(range(node)) : grid_over(range(node).kept, 8);
    return wide_steps_ ? wide_grid(range(node)) : Grid{};
  }

  bool is_narrow(int index) const {
    const Node& node = graph_.nodes[index];
    return narrow_linears_ && node.op == Op::linear && index < graph_.blocks.back().begin &&
           relative_noise(range(node.inputs[0]), 8) <= most_input_noise &&
           relative_noise(range(index), 8) <= most_output_noise;
  }

  bool fills_cache(int index) const {
    return std::ranges::any_of(
        graph_.nodes, [&](const Node& node) { return node.op == Op::attention && node.inputs[2] == index; });
  }

  const ValueRange& range(int node) const {
    const auto found = ranges_.find(graph_.nodes[node].name);
    if (found == ranges_.end())
      throw InputError("calibration: '{}' was never observed", graph_.nodes[node].name);
    return found->second;
  }

  /// A node of the new graph that holds `value` on the grid, if there is one.
  int on_grid(int value, Grid grid, std::string name) {
    if (grid == Grid{}) return value;
    // A target whose other values are fp16 keeps its scales so too.
    if (!wide_steps_) grid.scale = round_to(DType::fp16, std::clamp(grid.scale, 0x1p-24F, 65504.0F));
    if (nodes_[value].op == Op::quantize && nodes_[value].grid == grid) return value;
    return append({.op = Op::quantize,
                   .name = std::move(name),
                   .width = nodes_[value].width,
                   .inputs = {value},
                   .grid = grid});
  }

  int append(Node node) {
    nodes_.push_back(std::move(node));
    return static_cast<int>(nodes_.size()) - 1;
  }

  const Graph& graph_;
  const Ranges& ranges_;
  bool narrow_linears_;
  bool wide_steps_;
  std::vector<int> places_;  ///< For each old node, the new one that its readers take.
  std::vector<Node> nodes_;
};

}  // namespace

void add_quantize_steps(Graph& graph, const Recipe& recipe, const Ranges& ranges) {
  Rewriter rewriter(graph, recipe, ranges);
  std::vector<Block> blocks;
  blocks.reserve(graph.blocks.size());
  for (const Block& block : graph.blocks) blocks.push_back(rewriter.add(block));
  graph.nodes = std::move(rewriter).nodes();
  graph.blocks = std::move(blocks);
  graph.validate();
}

}  // namespace assay
