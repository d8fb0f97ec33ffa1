#pragma once

#include <string>
#include <vector>

#include "assay/runtime/program/recipe.h"

namespace assay::qnn {

/// A static shape that the model is compiled for.
struct Call {
  std::string name;
  int rows = 0;  ///< Tokens, padding included.
  int past = 0;  ///< Slots in the KV cache. All calls have the same number, so they share one buffer.
};

/// The calls of a resolved recipe's mode, the shortest first.
std::vector<Call> calls_of(const Recipe& recipe);

/// Whether a shard's two graphs are in one context binary, with one copy of the weights.
bool shares_weights(const Recipe& recipe);

}  // namespace assay::qnn
