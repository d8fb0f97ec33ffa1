#include "assay/backends/cpu/plan.h"

#include <algorithm>
#include <map>

#include "assay/runtime/platform/mapping.h"

namespace assay {
namespace {

constexpr std::size_t cache_line_floats = 16;

bool are_siblings(const Graph& graph, const Node& a, const Node& b) {
  if (a.op != Op::linear || b.op != Op::linear || a.inputs != b.inputs) return false;
  const Tensor& first = graph.tensors[a.tensors[0]];
  const Tensor& second = graph.tensors[b.tensors[0]];
  return first.scheme == second.scheme && first.layout == second.layout;
}

std::vector<NodeRange> group_steps(const Graph& graph, NodeRange range) {
  std::vector<NodeRange> steps;
  for (int node = range.begin; node < range.end; ++node) {
    if (steps.empty() || !are_siblings(graph, graph.nodes[node - 1], graph.nodes[node]))
      steps.push_back({node});
    steps.back().end = node + 1;
  }
  return steps;
}

/// Gives each value the lowest gap that fits it, from its step until its last reader's.
void place_values(const Graph& graph, NodeRange range, Plan& plan) {
  std::vector<int> last_reader(graph.nodes.size());
  for (int node = range.begin; node < range.end; ++node) {
    for (const int input : graph.nodes[node].inputs) last_reader[input] = node;
  }

  std::map<std::size_t, int> live;
  const auto size = [&](int node) { return round_up(graph.nodes[node].width, cache_line_floats); };
  const auto place = [&](int node) {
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
