#include "assay/exporters/quantization/rounding.h"

#include <algorithm>
#include <cmath>

#include "assay/backends/cpu/isa.h"
#include "assay/exporters/quantization/rounding_ops.h"
#include "assay/exporters/quantization/scale_steps.h"

namespace assay {
namespace {

void run_job(const Scheme& scheme, Algorithm algorithm, float emphasis, std::span<const float> weights,
             std::span<const float> importance, Feedback feedback, CodeRows& result) {
  static const auto ops = compiled_for<RoundingOps>(chosen_isa());
  const int columns = static_cast<int>(importance.size());
  const int rows = static_cast<int>(weights.size() / columns);
  result.codes.resize(weights.size());
  result.scales.resize(static_cast<std::size_t>(rows) * scheme.groups(columns));
  result.offsets.resize(scheme.symmetric ? 0 : result.scales.size());
  thread_local std::vector<float> scratch;
  scratch.resize(RoundingJob::scratch_floats * scheme.group_width(columns));
  ops.round({algorithm, scheme.symmetric, scheme.signed_scales, scheme.float_type, scheme.bits,
             scheme.levels.empty() ? nullptr : scheme.levels.data(), rows, columns,
             scheme.group_width(columns), weights.data(), importance.data(), emphasis, feedback.shares,
             feedback.stride, scratch.data(), result.codes.data(), result.scales.data(),
             result.offsets.data()});
}

}  // namespace

Algorithm parse_algorithm(std::string_view name) {
  if (name == "rtn") return Algorithm::rtn;
  return name == "hqq" ? Algorithm::hqq : Algorithm::search;
}

float search_emphasis(const Scheme& scheme) {
  // A model needs its large weights more than plain squared error says. On SmolLM2-135M at 4 bits, this
  // halves KL for one group a row. It gains nothing in a small group whose signed scale already fits the
  // largest.
  return scheme.signed_scales && scheme.group == 32 ? 0 : 0.5F;
}

void round_rows(const Scheme& scheme, Algorithm algorithm, std::span<const float> weights,
                std::span<const float> importance, CodeRows& result) {
  const float emphasis = algorithm == Algorithm::search ? search_emphasis(scheme) : 0;
  run_job(scheme, algorithm, emphasis, weights, importance, {}, result);
  if (scheme.scale_steps > 0) step_scales(scheme, algorithm, weights, importance, result);
}

void round_group(const Scheme& scheme, std::span<const float> weights, std::span<const float> importance,
                 Feedback feedback, CodeRows& result) {
  run_job(scheme, Algorithm::search, 0, weights, importance, feedback, result);
}

std::vector<float> values_of(const Scheme& scheme, int columns, const CodeRows& rows) {
  std::vector<float> values(rows.codes.size());
  for (std::size_t group = 0, at = 0; at < values.size(); ++group) {
    const GroupGrid grid = grid_of(scheme, rows, group);
    const std::size_t end = std::min(at + scheme.group_width(columns), (at / columns + 1) * columns);
    for (; at < end; ++at) values[at] = grid.value(rows.codes[at]);
  }
  return values;
}

std::uint8_t GroupGrid::nearest(float weight) const {
  const float steps = (weight - offset) / scale;
  const int last = (1 << scheme.bits) - 1;
  int code = 0;
  if (scheme.levels.empty()) {
    const float lowest = static_cast<float>(-scheme.zero_code());
    // In this order, NaN too gives a code.
    const float within = std::min(lowest + static_cast<float>(last), std::max(lowest, steps));
    code = static_cast<int>(std::lrint(within)) + scheme.zero_code();
  } else {
    while (code < last && 2 * steps > static_cast<float>(scheme.levels[code] + scheme.levels[code + 1]))
      ++code;
  }
  return static_cast<std::uint8_t>(code);
}

}  // namespace assay
