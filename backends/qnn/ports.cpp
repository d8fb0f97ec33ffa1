#include "assay/backends/qnn/ports.h"

#include <algorithm>

#include "assay/backends/qnn/grids.h"
#include "assay/runtime/error.h"

namespace assay::qnn {
namespace {

// A masked position then has under 2e-9 of the weight, far below one step of a 16-bit probability.
constexpr float mask_margin = 20;

void agree(int& shared, int own, const Node& node) {
  if (shared >= 0 && shared != own) throw InputError("'{}' is unlike the layers before it", node.name);
  shared = own;
}

}  // namespace

Grid masked_grid(const Node& attention) {
  return covering(attention.grid.lowest() - mask_margin, attention.grid.highest());
}

Ports::Ports(const Graph& graph, Call call) : graph_(graph), call_(std::move(call)) {
  for (const Node& node : graph.nodes) {
    if (node.op == Op::rope) agree(frequencies_, node.tensors[0], node);
    if (node.op != Op::attention) continue;
    agree(group_, node.width / graph.nodes[node.inputs[1]].width, node);
    const Grid masked = masked_grid(node);
    mask_depth_ = std::max(mask_depth_, masked.highest() - masked.lowest() + 1);
  }
  if (frequencies_ < 0 || group_ < 0) throw InputError("qnn needs a model with rotary attention");
}

Port Ports::value(int node) const {
  const Node& source = graph_.nodes[node];
  if (source.op != Op::quantize) throw InputError("'{}' has no calibrated range", source.name);
  // The plugin names a graph after its edges, and two graphs in one context must not have the same name.
  return {fmt::format("{}_value_{}", call_.name, node), {call_.rows, source.width}, source.grid};
}

Port Ports::cosines() const {
  return {"cosines", {call_.rows, 1, 2 * frequencies().columns}, covering(-1, 1)};
}

Port Ports::sines() const { return {"sines", cosines().shape, cosines().grid}; }

Port Ports::mask() const {
  return {"mask", {group_ * call_.rows, call_.past + call_.rows}, covering(-mask_depth_, 0)};
}

Port Ports::past(int attention, Half half) const { return cache("past", attention, half, call_.past); }

Port Ports::fresh(int attention, Half half) const { return cache("new", attention, half, call_.rows); }

Port Ports::cache(const char* age, int attention, Half half, int positions) const {
  const Node& node = graph_.nodes[attention];
  const Node& source = graph_.nodes[node.inputs[static_cast<int>(half)]];
  if (source.grid.bits != 8) throw InputError("'{}' has no 8-bit range for the KV cache", source.name);
  Shape shape{source.width / node.head_dim, node.head_dim, node.head_dim};
  shape[position_axis(half)] = positions;
  return {fmt::format("{}_{}_{}", age, half == Half::keys ? "keys" : "values", attention), shape,
          source.grid};
}

}  // namespace assay::qnn
