#include "assay/exporters/quantization/scale_steps.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace assay {
namespace {

/// A little over largest / scale_steps, with so few digits that the scheme's type holds every multiple.
float unit_for(const Scheme& scheme, float largest) {
  const int digits = scheme.float_type == DType::fp32 ? 24 : scheme.float_type == DType::fp16 ? 11 : 8;
  const int spare = digits - static_cast<int>(std::bit_width(static_cast<unsigned>(scheme.scale_steps - 1)));
  const float exact = largest / static_cast<float>(scheme.scale_steps);
  int exponent = 0;
  std::frexp(exact, &exponent);
  const int least_exponent = scheme.float_type == DType::fp16 ? -24 : -100;
  const float last_digit = std::ldexp(1.0F, std::max(exponent - spare, least_exponent));
  return std::ceil(exact / last_digit) * last_digit;
}

float weighted_error(const GroupGrid& grid, std::span<const float> weights,
                     std::span<const float> importance) {
  float total = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const float error = grid.value(grid.nearest(weights[i])) - weights[i];
    total += importance[i] * error * error;
  }
  return total;
}

/// One of the two multiples of `unit` on either side of the free scale.
float stepped_scale(const GroupGrid& free, float unit, Algorithm algorithm, std::span<const float> weights,
                    std::span<const float> importance) {
  const float steps = std::clamp(free.scale / unit, 1.0F, static_cast<float>(free.scheme.scale_steps));
  if (algorithm != Algorithm::search) return std::round(steps) * unit;
  const GroupGrid below{free.scheme, std::floor(steps) * unit, free.offset};
  const GroupGrid above{free.scheme, std::ceil(steps) * unit, free.offset};
  return weighted_error(below, weights, importance) < weighted_error(above, weights, importance)
             ? below.scale
             : above.scale;
}

}  // namespace

void step_scales(const Scheme& scheme, Algorithm algorithm, std::span<const float> weights,
                 std::span<const float> importance, CodeRows& rows) {
  const std::size_t columns = importance.size();
  const std::size_t width = scheme.group_width(static_cast<int>(columns));
  const std::size_t groups = scheme.groups(static_cast<int>(columns));
  for (std::size_t row = 0; row * columns < weights.size(); ++row) {
    const std::span<float> scales = std::span(rows.scales).subspan(row * groups, groups);
    const std::size_t widest = std::ranges::max_element(scales) - scales.begin();
    const float unit = unit_for(scheme, scales[widest]);
    for (std::size_t group = 0; group < groups; ++group) {
      const std::size_t first = row * columns + group * width;
      const std::span<const float> own = weights.subspan(first, std::min(width, columns - group * width));
      GroupGrid grid = grid_of(scheme, rows, row * groups + group);
      grid.scale = scales[group] =
          group == widest ? unit * static_cast<float>(scheme.scale_steps)
                          : stepped_scale(grid, unit, algorithm, own, importance.subspan(group * width));
      std::ranges::transform(own, &rows.codes[first], [&](float weight) { return grid.nearest(weight); });
    }
  }
}

}  // namespace assay
