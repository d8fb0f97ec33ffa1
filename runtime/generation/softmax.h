#pragma once

#include <span>

#include "assay/runtime/token.h"

// Vectorized passes over one row of logits.
namespace assay {

/// The highest logit, or NaN if any is.
float highest(std::span<const float> logits);

/// The first id with the highest logit, or 0 if any is NaN.
Token most_likely(std::span<const float> logits);

/// Fills `weights`, which may be `logits`, with exp((logit - top) * scale). No logit may be above `top`.
void exponentiate(std::span<const float> logits, float top, float scale, std::span<float> weights);

/// log(sum(exp(logits))): a token's log-probability is its logit less this.
double log_normalizer(std::span<const float> logits);

/// KL(reference || other) in nats, over the whole vocabulary, from two rows of logits.
double kl_divergence(std::span<const float> reference, std::span<const float> other);

/// The sum of the weights that are above `floor`.
double mass_above(std::span<const float> weights, float floor);

}  // namespace assay
