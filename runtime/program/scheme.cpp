#include "assay/runtime/program/scheme.h"

#include <fmt/core.h>

namespace assay {

std::string describe(const Scheme& scheme) {
  if (!scheme.quantized()) return std::string(name_of(scheme.float_type));
  return fmt::format(
      "{}-bit{} {}, {} scales{}{}{}", scheme.bits, scheme.levels.empty() ? "" : " levels",
      scheme.group > 0 ? fmt::format("g{}", scheme.group) : "per row", name_of(scheme.float_type),
      scheme.scale_steps > 0 ? fmt::format(" in {} steps", scheme.scale_steps) : "",
      scheme.symmetric ? "" : " and offsets", scheme.activation_bits > 0 ? ", int8 activations" : "");
}

}  // namespace assay
