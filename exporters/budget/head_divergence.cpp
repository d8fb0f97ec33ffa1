#include "assay/exporters/budget/head_divergence.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "assay/backends/native/native.h"
#include "assay/exporters/quantization/encoded_weights.h"
#include "assay/runtime/error.h"
#include "assay/runtime/generation/softmax.h"

namespace assay {
namespace {

constexpr int slice_ids = 1024;

/// One token's KL divergence, from its logits a slice at a time.
class Divergence {
 public:
  void add(std::span<const float> exact, std::span<const float> other) {
    const double exact_normalizer = log_normalizer(exact);
    const double other_normalizer = log_normalizer(other);
    exact_mass_ += std::exp(exact_normalizer);
    other_mass_ += std::exp(other_normalizer);
    gaps_ += std::exp(exact_normalizer) * (kl_divergence(exact, other) + exact_normalizer - other_normalizer);
  }

  double value() const { return gaps_ / exact_mass_ + std::log(other_mass_ / exact_mass_); }

 private:
  double exact_mass_ = 0;
  double other_mass_ = 0;
  double gaps_ = 0;  ///< Of the logits, each weighted by its exact mass.
};

double mean_of(std::span<const Divergence> tokens) {
  double total = 0;
  for (const Divergence& token : tokens) total += token.value();
  if (!std::isfinite(total)) throw InputError("calibration: the logits are not finite");
  return std::max(total, 0.0) / static_cast<double>(tokens.size());
}

}  // namespace

HeadDivergences head_divergences(const Tensor& head, const TensorInput& weights, Rows inputs, int tokens,
                                 ThreadPool& pool) {
  const std::unique_ptr<Kernels> kernels = native_kernels(pool);
  // The rounded head's rows come last.
  std::vector<float> memory(static_cast<std::size_t>(inputs.count + tokens) * slice_ids);
  std::vector<Divergence> divergences(inputs.count);
  for (int first = 0; first < head.rows; first += slice_ids) {
    const Rows logits{memory.data(), inputs.count + tokens, std::min(slice_ids, head.rows - first)};
    const RowSource rows = [&](int row, std::span<float> values) { weights.source(first + row, values); };
    const auto multiply = [&](const Scheme& scheme, Rows x, Rows y) {
      const Tensor slice{head.name, logits.width, head.columns, scheme, Layout::panels};
      const EncodedWeights encoded([&](const Tensor&) { return TensorInput{rows, weights.rounding}; }, pool);
      kernels->prepare(std::array{&slice}, encoded)->run(x, {&y, 1});
    };
    multiply({}, inputs, logits.slice(0, inputs.count));
    multiply(head.scheme, inputs.slice(0, tokens), logits.slice(inputs.count, tokens));
    pool.for_each(inputs.count,
                  [&](int row, int) { divergences[row].add(logits[row % tokens], logits[tokens + row]); });
  }
  HeadDivergences result{.of_head = mean_of(std::span(divergences).last(tokens))};
  for (int first = 0; first + tokens < inputs.count; first += tokens) {
    result.of_inputs.push_back(mean_of(std::span(divergences).subspan(first, tokens)));
  }
  return result;
}

}  // namespace assay
