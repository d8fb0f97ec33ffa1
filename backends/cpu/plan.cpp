#include "assay/backends/cpu/plan.h"

#include <algorithm>
#include <map>

#include "assay/runtime/platform/mapping.h"

namespace assay {
namespace {

constexpr std::size_t cache_line_floats = 16;

bool repeats_previous(const Graph& graph, NodeRange range, int index) {
  if (index <= range.begin || index >= range.end - 1) return false;
  const Node& node = graph.nodes[index];
  const Node& previous = graph.nodes[index - 1];
  return node.op == Op::quantize && previous.op == Op::quantize && node.inputs == previous.inputs &&
         node.grid == previous.grid;
}

/// The first of the nodes that give this one's value.
int original_of(const Graph& graph, NodeRange range, int node) {
  while (repeats_previous(graph, range, node)) --node;
  return node;
}

bool shares_step_with_previous(const Graph& graph, NodeRange range, int index) {
  const Node& a = graph.nodes[index - 1];
  const Node& b = graph.nodes[index];
  if (a.op != Op::linear || b.op != Op::linear) return repeats_previous(graph, range, index);
  if (original_of(graph, range, a.inputs[0]) != original_of(graph, range, b.inputs[0])) return false;
  const Tensor& first = graph.tensors[a.tensors[0]];
  const Tensor& second = graph.tensors[b.tensors[0]];
  return first.scheme == second.scheme && first.layout == second.layout;
}

std::vector<NodeRange> group_steps(const Graph& graph, NodeRange range) {
  std::vector<NodeRange> steps;
  for (int node = range.begin; node < range.end; ++node) {
    if (steps.empty() || !shares_step_with_previous(graph, range, node)) steps.push_back({node});
    steps.back().end = node + 1;
  }
  return steps;
}

/// Gives each value the lowest gap that fits it, from its step until its last reader's.
void place_values(const Graph& graph, NodeRange range, Plan& plan) {
  std::vector<int> last_reader(graph.nodes.size());
  for (int node = range.begin; node < range.end; ++node) {
    for (const int input : graph.nodes[node].inputs) last_reader[original_of(graph, range, input)] = node;
  }

  std::map<std::size_t, int> live;
  const auto size = [&](int node) { return round_up(graph.nodes[node].width, cache_line_floats); };
  const auto place = [&](int node) {
    if (repeats_previous(graph, range, node)) {
      plan.values[node].offset = plan.values[node - 1].offset;
      return;
    }
    std::size_t offset = 0;
    for (const auto& [start, other] : live) {
      if (start >= offset + size(node)) break;
      offset = start + size(other);
    }
    live[offset] = node;
    plan.values[node].offset = offset;
    plan.floats_per_token = std::max(plan.floats_per_token, offset + size(node));
  };

  if (range.begin > 0) place(range.begin - 1);
  for (const NodeRange& step : plan.steps) {
    for (int node = step.begin; node < std::min(step.end, range.end - 1); ++node) place(node);
    std::erase_if(live, [&](const auto& entry) { return last_reader[entry.second] < step.end; });
  }
}

}  // namespace

Plan make_plan(const Graph& graph, NodeRange range) {
  Plan plan{group_steps(graph, range), std::vector<Plan::Value>(graph.nodes.size())};
  place_values(graph, range, plan);
  for (int node = range.end - 1; node >= range.begin; --node) {
    plan.values[node].tail = true;
    if (graph.nodes[node].op == Op::attention) break;
  }
  return plan;
}

}  // namespace assay
