#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "assay/runtime/program/recipe.h"

namespace assay::qnn {

struct Chip {
  std::string_view name;
  int soc_model;  ///< Qualcomm's number for it.
  double bytes_per_second;
  double multiplies_per_second;
};

// The rates are a model, not measurements; docs/qnn.md says where they come from.
inline constexpr std::array chips{Chip{"SM8550", 43, 30e9, 5e12}, Chip{"SM8650", 57, 30e9, 5e12},
                                  Chip{"SM8750", 69, 37e9, 6e12}, Chip{"SM8850", 87, 37e9, 6e12}};

/// Recipe::parse() admits no other names than these.
inline const Chip& chip_of(const Recipe& recipe) {
  return chips.at(std::ranges::find(chips, recipe.option("soc_model"), &Chip::name) - chips.begin());
}

}  // namespace assay::qnn
