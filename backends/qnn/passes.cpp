#include "assay/backends/qnn/passes.h"

#include <algorithm>
#include <map>

namespace assay::qnn {
namespace {

/// Points every reader of step i at step target[i].
void redirect(Step& step, const std::vector<int>& target) {
  for (int& input : step.inputs) input = target[input];
}

void remove_unread(NpuGraph& graph) {
  std::vector<bool> read(graph.steps.size());
  for (const Output& output : graph.outputs) read[output.step] = true;
  for (std::size_t index = read.size(); index-- > 0;) {
    for (const int input : graph.steps[index].inputs) read[input] = read[input] || read[index];
  }
  std::vector<Step> kept;
  std::vector<int> place;
  for (std::size_t index = 0; index < read.size(); ++index) {
    place.push_back(static_cast<int>(kept.size()));
    if (read[index]) redirect(kept.emplace_back(std::move(graph.steps[index])), place);
  }
  graph.steps = std::move(kept);
  for (Output& output : graph.outputs) output.step = place[output.step];
}

/// Calls visit(step, index) in order. It may edit steps, and returns the one that readers should now read.
template <class Visit>
void rewrite(NpuGraph& graph, Visit visit) {
  std::vector<int> replacement;
  for (Step& step : graph.steps) {
    redirect(step, replacement);
    replacement.push_back(visit(step, static_cast<int>(replacement.size())));
  }
  for (Output& output : graph.outputs) output.step = replacement[output.step];
  remove_unread(graph);
}

bool keeps_order(const Step& transpose, const Shape& before) {
  Shape long_axes = transpose.axes;
  std::erase_if(long_axes, [&](std::int64_t axis) { return before[axis] == 1; });
  return std::ranges::is_sorted(long_axes);
}

}  // namespace

void annotate_kv(NpuGraph& graph) {
  std::vector<Step>& steps = graph.steps;
  rewrite(graph, [&](Step& step, int index) {
    if (step.kind == Kind::append) {
      int& fresh = step.inputs[1];
      if (steps[fresh].kind == Kind::convert) fresh = steps[fresh].inputs[0];
      step.grid = steps[step.inputs[0]].grid = steps[fresh].grid;
    }
    const bool changes_nothing = step.kind == Kind::convert && step.grid == steps[step.inputs[0]].grid;
    return changes_nothing ? step.inputs[0] : index;
  });
}

void share_conversions(NpuGraph& graph) {
  std::map<int, std::vector<int>> conversions;
  rewrite(graph, [&](const Step& step, int index) {
    if (step.kind != Kind::convert) return index;
    std::vector<int>& earlier = conversions[step.inputs[0]];
    const auto same =
        std::ranges::find(earlier, step.grid, [&](int other) { return graph.steps[other].grid; });
    return same != earlier.end() ? *same : earlier.emplace_back(index);
  });
}

void use_integer_edges(NpuGraph& graph) {
  rewrite(graph, [&](const Step& step, int index) {
    if (step.kind != Kind::convert) return index;
    Step& source = graph.steps[step.inputs[0]];
    const bool at_input = source.grid == Grid{};
    const bool at_output = step.grid == Grid{};
    if (at_input) source.grid = step.grid;
    return at_input || at_output ? step.inputs[0] : index;
  });
}

void fold_reshapes(NpuGraph& graph) {
  const std::vector<Step>& steps = graph.steps;
  rewrite(graph, [&](Step& step, int index) {
    if (step.kind == Kind::transpose && keeps_order(step, steps[step.inputs[0]].shape))
      step.kind = Kind::reshape;
    if (step.kind != Kind::reshape) return index;
    int& source = step.inputs[0];
    if (steps[source].kind == Kind::reshape) source = steps[source].inputs[0];
    return steps[source].shape == step.shape ? source : index;
  });
}

}  // namespace assay::qnn
