#include "assay/runtime/generation/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "assay/runtime/error.h"
#include "assay/runtime/generation/softmax.h"

namespace assay {
namespace {

/// Below this, only exact ties with the likeliest token could be drawn, and 1 / temperature may overflow.
constexpr double greedy_temperature = 1e-20;

void require_finite(float logit) {
  if (!std::isfinite(logit)) throw std::runtime_error("the program gave logits that are not finite");
}

}  // namespace

Sampler::Sampler(const Sampling& sampling) : sampling_(sampling), random_(sampling.seed) {
  if (!(sampling.temperature >= 0))
    throw InputError("the temperature must be 0 or more, not {}", sampling.temperature);
  if (sampling.top_k < 0) throw InputError("top_k must be 0 or more, not {}", sampling.top_k);
  if (!(sampling.top_p > 0 && sampling.top_p <= 1)) {
    throw InputError("top_p must be above 0 and at most 1, not {}", sampling.top_p);
  }
}

Token Sampler::sample(std::span<const float> logits) {
  const float top = highest(logits);
  require_finite(top);
  if (sampling_.temperature < greedy_temperature) return most_likely(logits);

  const bool cut = sampling_.top_k > 0 && sampling_.top_k < std::ssize(logits);
  weights_.resize(cut ? sampling_.top_k : logits.size());
  if (cut) keep_top_k(logits);
  // A scale of 0 would make NaN of a token that is masked with -infinity.
  const float scale =
      std::max(static_cast<float>(1 / sampling_.temperature), std::numeric_limits<float>::min());
  exponentiate(cut ? weights_ : logits, top, scale, weights_);
  const std::size_t drawn = draw_from_nucleus();
  return cut ? kept_[drawn] : static_cast<Token>(drawn);
}

/// Leaves the likeliest ids in kept_, and their logits in weights_.
void Sampler::keep_top_k(std::span<const float> logits) {
  const auto likelier = [&](Token a, Token b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  };
  kept_.resize(sampling_.top_k);
  std::iota(kept_.begin(), kept_.end(), 0);
  std::ranges::make_heap(kept_, likelier);
  float least = logits[kept_.front()];
  for (Token id = sampling_.top_k; id < std::ssize(logits); ++id) {
    if (logits[id] <= least) continue;
    std::ranges::pop_heap(kept_, likelier);
    kept_.back() = id;
    std::ranges::push_heap(kept_, likelier);
    least = logits[kept_.front()];
  }
  std::ranges::sort(kept_);  // The order within a heap differs between standard libraries.
  std::ranges::transform(kept_, weights_.begin(), [&](Token id) { return logits[id]; });
}

/// Draws until a token lies in the nucleus. A miss rules out every token that is no likelier, which on
/// average halves the mass that is left, so even a tiny top_p takes few rounds.
std::size_t Sampler::draw_from_nucleus() {
  float floor = 0;
  double mass = mass_above(weights_, floor);
  const double nucleus = sampling_.top_p * mass;
  while (true) {
    const std::size_t drawn = draw_above(floor, mass);
    if (sampling_.top_p == 1) return drawn;
    floor = weights_[drawn];
    mass = mass_above(weights_, floor);
    if (mass < nucleus) return drawn;
  }
}

/// Draws among the weights above `floor`, whose sum is `mass`, by halving the range that holds the draw.
std::size_t Sampler::draw_above(float floor, double mass) {
  double target = mass * std::ldexp(static_cast<double>(random_() >> 11), -53);
  std::span<const float> range = weights_;
  while (range.size() > 1) {
    const std::size_t half = range.size() / 2;
    const double left = mass_above(range.first(half), floor);
    // Rounding must not lead into a half that holds nothing.
    if (target < left || mass_above(range.subspan(half), floor) == 0) {
      range = range.first(half);
    } else {
      range = range.subspan(half);
      target -= left;
    }
  }
  return range.data() - weights_.data();
}

}  // namespace assay
