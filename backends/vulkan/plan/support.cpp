#include "assay/backends/vulkan/plan/support.h"

#include <algorithm>
#include <bit>

#include "assay/runtime/error.h"

namespace assay::vulkan {
namespace {

std::optional<std::string> unsupported_node(const Graph& graph, const Node& node) {
  if (node.op == Op::quantize) return "the GPU keeps activations in float";
  if (node.op == Op::embedding || node.op == Op::linear) {
    const Tensor& matrix = graph.tensors[node.tensors[0]];
    if (matrix.layout != Layout::panels) return "its weights were packed for another back end";
    return unsupported_scheme(matrix.scheme);
  }
  if (node.op == Op::rms_norm) {
    const int run = graph.tensors[node.tensors[0]].columns;
    if (run != node.width && run % 4 != 0) return "its head size is no multiple of 4";
  }
  if (node.op == Op::rope || node.op == Op::attention) {
    if (node.head_dim % 4 != 0) return "its head size is no multiple of 4";
    const Node& first = *std::ranges::find(graph.nodes, node.op, &Node::op);
    if (node.head_dim != head_dim_of(graph) || (node.op == Op::rope && node.tensors != first.tensors)) {
      return "its heads differ from the first layer's";
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> unsupported_scheme(const Scheme& scheme) {
  if (scheme.activation_bits > 0 || !scheme.levels.empty()) {
    return "the GPU keeps activations in float; choose none, int8, 4w or torchao:fpa1w to fpa7w";
  }
  if (scheme.group > 0 && !std::has_single_bit(static_cast<unsigned>(scheme.group))) {
    return "the GPU needs a group size that is a power of two";
  }
  return std::nullopt;
}

void require_supported(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (const auto reason = unsupported_node(graph, node)) {
      throw InputError("vulkan cannot run '{}': {}", node.name, *reason);
    }
  }
  const auto head = graph.nodes.rbegin();
  if (head->op != Op::linear || head[1].op == Op::linear) {
    throw InputError("vulkan cannot run '{}': the logits must come from a linear of their own", head->name);
  }
}

int head_dim_of(const Graph& graph) {
  const auto first = std::ranges::find_if(graph.nodes, [](const Node& node) { return node.head_dim > 0; });
  return first == graph.nodes.end() ? 0 : first->head_dim;
}

}  // namespace assay::vulkan
