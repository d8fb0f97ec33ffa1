#include "assay/runtime/generation/softmax.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace assay {
namespace {

/// Floats are summed, and searched, in blocks of this many. The blocks' sums are added as doubles.
constexpr std::size_t block_size = 256;

/// exp(x) for x <= 0, to two parts in ten million. Unlike std::exp, a loop over it is vectorized.
inline float exp_nonpositive(float x) {
  // Adding this leaves x / ln 2, rounded, in the low bits, with the bias of a float's exponent.
  constexpr float shift = 0x1.8p23F + 127;
  const float shifted = x * 1.44269504F + shift;
  const float n = shifted - shift;
  const float r = x - n * 0.693359375F + n * 2.12194440e-4F;
  const float series =
      1 + r * (1 + r * (0.5F + r * (1.F / 6 + r * (1.F / 24 + r * (1.F / 120 + r * (1.F / 720))))));
  const float power = std::bit_cast<float>(std::bit_cast<std::uint32_t>(shifted) << 23);
  return x < -87 ? 0 : series * power;
}

template <class Term>
double sum(std::size_t count, Term term) {
  double total = 0;
  for (std::size_t start = 0; start < count; start += block_size) {
    const std::size_t end = std::min(start + block_size, count);
    float part = 0;
#pragma omp simd reduction(+ : part)
    for (std::size_t i = start; i < end; ++i) part += term(i);
    total += part;
  }
  return total;
}

}  // namespace

float highest(std::span<const float> logits) {
  float top = -std::numeric_limits<float>::infinity();
  int nans = 0;
#pragma omp simd reduction(max : top) reduction(+ : nans)
  for (std::size_t i = 0; i < logits.size(); ++i) {  // NOLINT(modernize-loop-convert): OpenMP needs an index.
    const float logit = logits[i];
    top = logit > top ? logit : top;
    nans += std::isnan(logit) ? 1 : 0;
  }
  return nans > 0 ? std::numeric_limits<float>::quiet_NaN() : top;
}

Token most_likely(std::span<const float> logits) {
  float top = -std::numeric_limits<float>::infinity();
  std::size_t best_block = 0;
  for (std::size_t start = 0; start < logits.size(); start += block_size) {
    const float block_top = highest(logits.subspan(start, std::min(block_size, logits.size() - start)));
    if (std::isnan(block_top)) return 0;
    if (block_top > top) best_block = start;
    top = std::max(top, block_top);
  }
  return static_cast<Token>(std::find(logits.begin() + best_block, logits.end(), top) - logits.begin());
}

void exponentiate(std::span<const float> logits, float top, float scale, std::span<float> weights) {
#pragma omp simd
  for (std::size_t i = 0; i < logits.size(); ++i) weights[i] = exp_nonpositive((logits[i] - top) * scale);
}

double log_normalizer(std::span<const float> logits) {
  const float top = highest(logits);
  return top + std::log(sum(logits.size(), [&](std::size_t i) { return exp_nonpositive(logits[i] - top); }));
}

double kl_divergence(std::span<const float> reference, std::span<const float> other) {
  const float top = highest(reference);
  const double normalizer = log_normalizer(reference);
  const double weighted_gap = sum(reference.size(), [&](std::size_t i) {
    const float weight = exp_nonpositive(reference[i] - top);
    const float gap = reference[i] - other[i];
    return weight == 0 ? 0 : weight * gap;
  });
  const double divergence = weighted_gap * std::exp(top - normalizer) - normalizer + log_normalizer(other);
  return divergence < 0 ? 0 : divergence;  // Rounding can take a tiny one below 0.
}

double mass_above(std::span<const float> weights, float floor) {
  return sum(weights.size(), [&](std::size_t i) {
    const float weight = weights[i];
    return weight > floor ? weight : 0;
  });
}

}  // namespace assay
