// kl_limit() and fault_of(): the check's verdict.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "assay/exporters/check/check.h"

namespace assay {
namespace {

constexpr int float_bits = 16;

int bits_of(const Tensor& tensor) { return tensor.scheme.quantized() ? tensor.scheme.bits : float_bits; }

/// A budget narrows only the tensors that can bear it, so its mean counts. Otherwise the narrowest does.
double telling_bits(const Manifest& manifest) {
  double narrowest = float_bits;
  double bits = 0;
  double weights = 0;
  for (const Tensor& tensor : manifest.graph.tensors) {
    if (!tensor.scheme.quantized()) continue;
    narrowest = std::min<double>(narrowest, bits_of(tensor));
    bits += static_cast<double>(tensor.elements()) * bits_of(tensor);
    weights += static_cast<double>(tensor.elements());
  }
  const Settings settings = manifest.recipe.settings();
  const bool budgeted = settings.contains("target_size") || settings.contains("target_bits");
  return budgeted && weights > 0 ? bits / weights : narrowest;
}

}  // namespace

double kl_limit(const Manifest& manifest) {
  const double bits = telling_bits(manifest);
  if (bits < 4) return std::numeric_limits<double>::infinity();
  // Several times what plain rounding costs a model as small as SmolLM2-135M.
  constexpr double at_any_width = 0.5;
  constexpr double at_four_bits = 2.5;
  const bool one_scale_a_row = std::ranges::any_of(manifest.graph.tensors, [](const Tensor& tensor) {
    return bits_of(tensor) < 8 && tensor.scheme.group == 0;
  });
  return at_any_width + at_four_bits * std::pow(4, 4 - bits) * (one_scale_a_row ? 2 : 1);
}

std::optional<std::string> fault_of(const CheckReport& report, const Manifest& manifest) {
  const std::string& block = report.worst_blocks.front().name;
  if (!std::isfinite(report.kl))
    return fmt::format("its logits are not finite, and the error grows most in {}", block);
  if (report.kl <= kl_limit(manifest)) return std::nullopt;
  return fmt::format(
      "its KL divergence from the float model is {:.2f}, where this recipe should stay far below {:.2f}, and "
      "the error grows most in {}",
      report.kl, kl_limit(manifest), block);
}

}  // namespace assay
