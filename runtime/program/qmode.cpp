#include "assay/runtime/program/qmode.h"

#include <array>

#include "assay/runtime/error.h"

namespace assay {
namespace {

// Lloyd's optimum for groups of 32 Gaussian weights with searched, signed scales. It is rounded to six bits,
// because AVX2 multiplies those nearly as fast as four.
constexpr std::array<std::int8_t, 16> nonlinear_levels{-32, -25, -20, -16, -12, -9, -6, -3,
                                                       0,   3,   6,   9,   12,  16, 21, 27};

}  // namespace

std::vector<std::string> qmode_names() {
  std::vector<std::string> names{"none", "int8", "8da4w", "8da4nl", "4w",
                                 "8a8w", "8a4w", "16a8w", "16a4w",  "16a4w_block"};
  for (int bits = 1; bits <= 8; ++bits) names.push_back(fmt::format("torchao:8da{}w", bits));
  for (int bits = 1; bits <= 7; ++bits) names.push_back(fmt::format("torchao:fpa{}w", bits));
  return names;
}

Qmode parse_qmode(const std::string& name, int group) {
  if (name == "none") return {};
  if (name == "int8") return {{.bits = 8}};
  if (name == "4w") return {{.bits = 4, .group = group}};
  if (name == "8da4w") return {{.bits = 4, .group = group, .activation_bits = 8}};
  if (name == "8da4nl") {
    return {{.bits = 4,
             .group = group,
             .levels = {nonlinear_levels.begin(), nonlinear_levels.end()},
             .activation_bits = 8}};
  }
  if (name == "8a8w") return {{.bits = 8}, 8};
  if (name == "8a4w") return {{.bits = 4}, 8};
  if (name == "16a8w") return {{.bits = 8}, 16};
  if (name == "16a4w") return {{.bits = 4}, 16};
  if (name == "16a4w_block") return {{.bits = 4, .group = group, .scale_steps = block_scale_steps}, 16};
  for (int bits = 1; bits <= 8; ++bits) {
    if (name == fmt::format("torchao:8da{}w", bits))
      return {{.bits = bits, .group = group, .activation_bits = 8}};
    if (bits < 8 && name == fmt::format("torchao:fpa{}w", bits)) {
      return {{.bits = bits, .group = group, .symmetric = false}};
    }
  }
  throw InputError(
      "qmode '{}' is not one of none, int8, 8da4w, 8da4nl, 4w, torchao:8da1w to 8da8w, torchao:fpa1w to "
      "fpa7w, 8a8w, 8a4w, 16a8w, 16a4w, 16a4w_block",
      name);
}

}  // namespace assay
