#include "assay/exporters/check/clipping.h"

#include <algorithm>

#include "assay/runtime/program/layout.h"

namespace assay {

ClippingCounter::ClippingCounter(const Program& program) {
  const Graph& graph = program.graph();
  for (const Node& node : graph.nodes) {
    if (node.op == Op::quantize) add_grid(node);
    for (std::size_t i = 0; node.op == Op::attention && i < node.tensors.size(); ++i)
      add_cache(program, node.inputs[i + 1], graph.tensors[node.tensors[i]]);
  }
}

// What lies within half a step of a range is only rounded.
void ClippingCounter::add_grid(const Node& node) {
  const Grid& grid = node.grid;
  limits_.emplace(node.inputs[0],
                  Limits{node.name, {grid.lowest() - grid.scale / 2}, {grid.highest() + grid.scale / 2}});
}

void ClippingCounter::add_cache(const Program& program, int source, const Tensor& scales) {
  Limits limits{scales.name, {}, std::vector<float>(scales.columns)};
  read_row(scales, program.data(scales), 0, limits.highest);
  for (float& highest : limits.highest) {
    highest *= 127.5F;
    limits.lowest.push_back(-highest);
  }
  limits_.emplace(source, std::move(limits));
}

void ClippingCounter::see(int node, Rows value) {
  for (auto [entry, end] = limits_.equal_range(node); entry != end; ++entry) {
    Limits& limits = entry->second;
    const std::size_t stride = limits.lowest.size() > 1 ? 1 : 0;
    for (int token = 0; token < value.count; ++token) {
      const std::span<const float> row = value[token];
      for (std::size_t i = 0; i < row.size(); ++i)
        limits.clipped += row[i] < limits.lowest[i * stride] || row[i] > limits.highest[i * stride] ? 1 : 0;
    }
    limits.seen += value.all().size();
  }
}

void ClippingCounter::report(CheckReport& report) const {
  double seen = 0;
  double clipped = 0;
  for (const auto& [node, limits] : limits_) {
    seen += static_cast<double>(limits.seen);
    clipped += static_cast<double>(limits.clipped);
    if (limits.clipped == 0) continue;
    report.most_clipped.push_back(
        {limits.name, static_cast<double>(limits.clipped) / static_cast<double>(limits.seen)});
  }
  if (seen > 0) report.clipped = clipped / seen;
  std::ranges::stable_sort(report.most_clipped, std::greater(), &Culprit::figure);
}

}  // namespace assay
