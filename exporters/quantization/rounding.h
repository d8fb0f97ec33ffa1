#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "assay/runtime/program/layout.h"

// Choosing the integers and scales that stand for weights. Packing them is layout.h's job.
namespace assay {

enum class Algorithm : std::uint8_t {
  rtn,    ///< The scale that spans the group, as torchao's affine quantizer picks it.
  hqq,    ///< From there, alternates rounding with a least-squares scale, as ExecuTorch does by default.
  search  ///< Tries many scales, refines the best, and keeps the least weighted squared error.
};

Algorithm parse_algorithm(std::string_view name);

/// The search counts a weight's squared error 1 + emphasis * weight^2 / (its group's mean square) times.
float search_emphasis(const Scheme& scheme);

/// Rounds whole rows of finite weights. `importance` has a positive weight for each column's error, and gives
/// the number of columns; only the search heeds its values.
void round_rows(const Scheme& scheme, Algorithm algorithm, std::span<const float> weights,
                std::span<const float> importance, CodeRows& result);

}  // namespace assay
