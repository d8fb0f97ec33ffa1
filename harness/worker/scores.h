#pragma once

#include <span>
#include <vector>

#include "assay/harness/protocol/messages.h"

// What the reference stage and the accuracy stage share.

namespace assay {

/// Rows of logits held at once. With a large vocabulary, each is half a megabyte.
constexpr int logit_chunk = 128;

/// Appends a position's likeliest id, and the log-probabilities of `ids`.
void add_position(std::span<const float> logits, std::span<const Token> ids, Reply& reply);

/// The window of a request for a sketch.
const std::vector<Token>& only_window(const Request& request);

}  // namespace assay
