#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "assay/runtime/program/graph.h"
#include "assay/runtime/program/recipe.h"

namespace assay {

/// The size that a recipe's `target_size` or `target_bits` allows.
struct SizeTarget {
  std::string text;  ///< For people.
  std::uint64_t bytes = 0;
  bool is_of_file = false;  ///< Otherwise it is of the weights alone.
};

/// Nothing when the recipe has neither. Throws InputError when it has both, or one is no size.
std::optional<SizeTarget> size_target(const Recipe& recipe, const Graph& graph);

}  // namespace assay
