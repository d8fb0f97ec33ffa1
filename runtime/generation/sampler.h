#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "assay/runtime/token.h"

namespace assay {

/// Applied in this order, as in `transformers`.
struct Sampling {
  double temperature = 0.8;  ///< 0 always takes the likeliest token.
  int top_k = 0;             ///< Keeps this many of the likeliest tokens; 0 keeps all.
  double top_p = 0.9;        ///< Keeps a token if those likelier than it hold less than this share.
  std::uint64_t seed = 0;
};

/// Draws tokens exactly from the distribution that Sampling describes, without sorting the vocabulary.
class Sampler {
 public:
  /// Throws InputError on a setting that is out of range.
  explicit Sampler(const Sampling& sampling);

  /// Throws std::runtime_error when the logits are NaN or infinite.
  Token sample(std::span<const float> logits);

 private:
  void keep_top_k(std::span<const float> logits);
  std::size_t draw_from_nucleus();
  std::size_t draw_above(float floor, double mass);

  Sampling sampling_;
  std::mt19937_64 random_;
  std::vector<Token> kept_;     ///< By top-k.
  std::vector<float> weights_;  ///< Of the kept tokens, or else of all.
};

}  // namespace assay
