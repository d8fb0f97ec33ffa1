#pragma once

#include <map>

#include "assay/backends/coreml/builder.h"

namespace assay::mil {

/// Causal attention for the tokens of one call, and the KV cache of each layer that uses it. The cache is
/// state where the target has that; otherwise it is an input, and an output for the next call.
class Attention {
 public:
  /// With a cache, adds the input `position`.
  Attention(Builder& builder, const Recipe& recipe, const Value& tokens);

  /// Of each token.
  const Value& positions() const { return positions_; }

  /// The next layer's. Each is [tokens, heads, channels].
  Value attend(const Value& queries, const Value& keys, const Value& values);

 private:
  Value mask(int queries_per_head);
  Value remember(const std::string& name, const Value& fresh);
  Value remember_in_state(const std::string& name, const Shape& shape, const Value& fresh);
  Value remember_in_output(const std::string& name, const Shape& shape, const Value& fresh);
  Value slot_sources();

  Builder& builder_;
  bool cached_;
  int context_;
  int layer_ = 0;
  Value slots_;  ///< 0, 1, 2 and so on, through the context.
  Value count_;
  Value first_;
  Value positions_;
  Value sources_;
  std::map<int, Value> masks_;
};

}  // namespace assay::mil
