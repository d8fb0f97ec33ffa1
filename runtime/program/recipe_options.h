#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "assay/runtime/program/recipe.h"

namespace assay {

/// A setting that only some recipes heed. Its key is also its flag in `assay export`, and its matrix axis.
struct RecipeOption {
  std::string_view key;
  std::string_view usual;                 ///< The default.
  std::vector<std::string_view> choices;  ///< Empty when whoever reads the option checks it.
  bool (*heeded)(const Recipe& recipe);
  std::string_view help;
};

std::span<const RecipeOption> recipe_options();

/// Null when there is none such.
const RecipeOption* find_recipe_option(std::string_view key);

}  // namespace assay
