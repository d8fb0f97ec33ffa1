#include "assay/backends/xnnpack/xnnpack.h"

#include <fmt/core.h>

#include "assay/backends/cpu/engine.h"
#include "assay/backends/executorch/executorch.h"
#include "assay/backends/portable/portable.h"

namespace assay {
namespace {

bool for_executorch(const Recipe& recipe) { return recipe.option("container") == "pte"; }

std::optional<std::string> unsupported(const Recipe& recipe) {
  // ExecuTorch brings its own XNNPACK.
  if (for_executorch(recipe)) return executorch_unsupported(recipe);
  if (xnnpack_kernels == nullptr) {
    return "this build has no XNNPACK; run scripts/setup.sh, or configure with -DASSAY_XNNPACK_ROOT";
  }
  return xnnpack_missing_kernel(recipe.linear_scheme());
}

void lower(Graph& graph, const Recipe& recipe) {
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
  if (for_executorch(recipe)) fit_to_executorch(graph, recipe);
}

std::unique_ptr<Engine> load(const Program& program, int threads) {
  return load_on_cpu(program, threads, xnnpack_kernels != nullptr ? xnnpack_kernels : portable_kernels);
}

}  // namespace

bool xnnpack_has_kernel(const Scheme& scheme) {
  if (!scheme.quantized() || !scheme.symmetric || scheme.signed_scales) return false;
  static const std::vector<std::int8_t> signed_bytes = twos_complement_levels();
  if (!scheme.levels.empty() && scheme.levels != signed_bytes) return false;
  return scheme.group == 0 ||
         (scheme.bits <= 4 && scheme.activation_bits == 8 && scheme.float_type == DType::bf16);
}

std::optional<std::string> xnnpack_missing_kernel(const Scheme& scheme) {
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

std::vector<std::int8_t> twos_complement_levels() {
  std::vector<std::int8_t> levels(256);
  for (std::size_t code = 0; code < levels.size(); ++code) levels[code] = static_cast<std::int8_t>(code);
  return levels;
}

constexpr Backend xnnpack_backend{
    .name = "xnnpack",
    .unsupported = unsupported,
    .lower = lower,
    .load = load,
    .packager = [](const Recipe& recipe) -> Packager {
      return for_executorch(recipe) ? package_pte : nullptr;
    },
    // ExecuTorch allocates the whole cache on loading.
    .usual_context = [](const Recipe& recipe) { return for_executorch(recipe) ? 2048 : 0; },
};

}  // namespace assay
