#pragma once

#include <string_view>

#include "assay/runtime/program/recipe.h"

namespace assay {

/// The settings that a value of ExecuTorch's --pt2e_quantize or --coreml-quantize stands for. Throws
/// InputError, listing the flag's values, when it has none such.
Settings named_recipe(std::string_view flag, std::string_view name);

}  // namespace assay
