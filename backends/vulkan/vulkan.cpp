#include "assay/backends/vulkan/vulkan.h"

#include "assay/backends/vulkan/engine.h"
#include "assay/backends/vulkan/plan/support.h"

namespace assay {
namespace {

std::optional<std::string> unsupported(const Recipe& recipe) {
  Scheme scheme = recipe.linear_scheme();
  if (recipe.static_bits() > 0) scheme.activation_bits = recipe.static_bits();
  return vulkan::unsupported_scheme(scheme);
}

void lower(Graph& graph, const Recipe& recipe) {
  for (const Node& node : graph.nodes) {
    if (node.op != Op::linear && node.op != Op::embedding) continue;
    Tensor& matrix = graph.tensors[node.tensors[0]];
    matrix.layout = Layout::panels;
    // Scales in fp32 would be a third of a 4-bit file. Plain rounding keeps them, to equal torchao's weights.
    if (matrix.scheme.group > 0 && matrix.scheme.float_type == DType::fp32 && recipe.algorithm != "rtn") {
      matrix.scheme.float_type = DType::fp16;
    }
  }
  vulkan::require_supported(graph);
}

}  // namespace

constexpr Backend vulkan_backend{
    .name = "vulkan",
    .unsupported = unsupported,
    .lower = lower,
    .load = [](const Program& program, int) { return vulkan::load_on_gpu(program, vulkan::gpu_limits()); },
    .unavailable = vulkan::missing_gpu,
};

}  // namespace assay
