#include "assay/exporters/quantization/rounding.h"

#include "assay/backends/cpu/isa.h"
#include "assay/exporters/quantization/rounding_ops.h"
#include "assay/runtime/error.h"

namespace assay {

Algorithm parse_algorithm(std::string_view name) {
  if (name == "rtn") return Algorithm::rtn;
  if (name == "hqq") return Algorithm::hqq;
  if (name == "search") return Algorithm::search;
  throw InputError("algorithm '{}' is not one of search, hqq, rtn", name);
}

float search_emphasis(const Scheme& scheme) {
  // A model needs its large weights more than plain squared error says. On SmolLM2-135M at 4 bits, this
  // halves KL for one group a row. It gains nothing in a small group whose signed scale already fits the
  // largest.
  return scheme.signed_scales && scheme.group == 32 ? 0 : 0.5F;
}

void round_rows(const Scheme& scheme, Algorithm algorithm, std::span<const float> weights,
                std::span<const float> importance, CodeRows& result) {
  static const auto ops = compiled_for<RoundingOps>(chosen_isa());
  const int columns = static_cast<int>(importance.size());
  const int rows = static_cast<int>(weights.size() / columns);
  result.codes.resize(weights.size());
  result.scales.resize(static_cast<std::size_t>(rows) * scheme.groups(columns));
  result.offsets.resize(scheme.symmetric ? 0 : result.scales.size());
  std::vector<float> scratch(std::size_t{32} * scheme.group_width(columns));
  ops.round({algorithm, scheme.symmetric, scheme.signed_scales, scheme.float_type, scheme.bits,
             scheme.levels.empty() ? nullptr : scheme.levels.data(), rows, columns,
             scheme.group_width(columns), weights.data(), importance.data(),
             algorithm == Algorithm::search ? search_emphasis(scheme) : 0, scratch.data(),
             result.codes.data(), result.scales.data(), result.offsets.data()});
}

}  // namespace assay
