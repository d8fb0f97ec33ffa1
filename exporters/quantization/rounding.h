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

/// GPTQ searches for its scales, and leaves to the search what it does not round itself.
Algorithm parse_algorithm(std::string_view name);

/// The search counts a weight's squared error 1 + emphasis * weight^2 / (its group's mean square) times.
float search_emphasis(const Scheme& scheme);

/// Rounds whole rows of finite weights. `importance` has a positive weight for each column's error, and gives
/// the number of columns; only the search heeds its values.
void round_rows(const Scheme& scheme, Algorithm algorithm, std::span<const float> weights,
                std::span<const float> importance, CodeRows& result);

/// How the weights of a group make up for one another's errors. They are rounded from the last to the first,
/// and before weight i is, it gains shares[i * stride + j] of what weight j > i has lost.
struct Feedback {
  const float* shares = nullptr;
  std::size_t stride = 0;
};

/// The search for rows of one group each, with feedback. The scheme has no scale_steps.
void round_group(const Scheme& scheme, std::span<const float> weights, std::span<const float> importance,
                 Feedback feedback, CodeRows& result);

/// The weights that one group's scale and offset can stand for.
struct GroupGrid {
  const Scheme& scheme;
  float scale;
  float offset;

  float value(int code) const { return scale * static_cast<float>(scheme.level(code)) + offset; }
  std::uint8_t nearest(float weight) const;
};

/// The weights that the rows stand for.
std::vector<float> values_of(const Scheme& scheme, int columns, const CodeRows& rows);

/// `group` counts through all rows.
inline GroupGrid grid_of(const Scheme& scheme, const CodeRows& rows, std::size_t group) {
  return {scheme, rows.scales[group], scheme.symmetric ? 0 : rows.offsets[group]};
}

}  // namespace assay
