#include "assay/backends/xnnpack/xnnpack.h"

#include <fmt/core.h>

#include "assay/backends/cpu/engine.h"

namespace assay {
namespace {

std::optional<std::string> unsupported(const Recipe& recipe) {
  if (xnnpack_kernels == nullptr) {
    return "this build has no XNNPACK; run scripts/setup.sh, or configure with -DASSAY_XNNPACK_ROOT";
  }
  const Scheme scheme = recipe.linear_scheme();
  if (!scheme.quantized()) return std::nullopt;
  if (!scheme.symmetric) return "XNNPACK has no kernel for weights with offsets";
  if (!scheme.levels.empty()) return "XNNPACK has no kernel for a table of levels";
  if (scheme.bits != 4 && scheme.bits != 8) return fmt::format("XNNPACK has no {}-bit kernel", scheme.bits);
  if (scheme.group > 0 && scheme.bits == 8) return "XNNPACK's 8-bit kernels need one scale a row";
  if (scheme.group > 0 && scheme.activation_bits == 0) {
    return "XNNPACK's kernels for float activations need one scale a row";
  }
  return std::nullopt;
}

void lower(Graph& graph, const Recipe& /*recipe*/) {
  for (const Node& node : graph.nodes) {
    if (node.op != Op::linear) continue;
    Scheme& scheme = graph.tensors[node.tensors[0]].scheme;
    Scheme fitted = scheme;
    fitted.signed_scales = false;
    if (scheme.group > 0) fitted.float_type = DType::bf16;
    if (xnnpack_has_kernel(fitted)) {
      scheme = fitted;
    } else {
      scheme.activation_bits = 0;
    }
  }
}

}  // namespace

bool xnnpack_has_kernel(const Scheme& scheme) {
  if (!scheme.quantized() || !scheme.symmetric || scheme.signed_scales || !scheme.levels.empty())
    return false;
  return scheme.group == 0 ||
         (scheme.bits <= 4 && scheme.activation_bits == 8 && scheme.float_type == DType::bf16);
}

constexpr Backend xnnpack_backend{
    .name = "xnnpack",
    .unsupported = unsupported,
    .lower = lower,
    .load = [](const Program& program,
               int threads) { return load_on_cpu(program, threads, xnnpack_kernels); },
};

}  // namespace assay
