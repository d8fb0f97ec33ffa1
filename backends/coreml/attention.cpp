#include "assay/backends/coreml/attention.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

namespace assay::mil {
namespace {

// Finite, and half of fp16's range, so that adding a score leaves it so.
constexpr float hidden = -32768;

std::vector<int> count_to(int end) {
  std::vector<int> numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

Attention::Attention(Builder& builder, const Recipe& recipe, const Value& tokens)
    : builder_(builder),
      cached_(recipe.kv != KvMode::off),
      context_(recipe.max_context),
      slots_(builder.integers(count_to(context_))),
      count_(builder.shape_of(tokens)),
      first_(cached_ ? builder.input("position", Element::int32, {1}) : builder.integers({0})),
      positions_(builder.slice(slots_, first_, count_, tokens.shape)) {
  if (cached_ && !builder.ios().has(Feature::stateful_cache)) sources_ = slot_sources();
}

// The fused operation of iOS 18 is not used: by its definition it scales after multiplying, which can
// overflow.
Value Attention::attend(const Value& queries, const Value& keys, const Value& values) {
  Builder& b = builder_;
  const auto swap_axes = [&](const Value& x) { return b.transpose(x, {1, 0, 2}); };
  const int heads = queries.shape[1];
  const int kv_heads = keys.shape[1];
  const int channels = queries.shape[2];
  const Value all_keys = remember(fmt::format("keys_{}", layer_), swap_axes(keys));
  const Value all_values = remember(fmt::format("values_{}", layer_), swap_axes(values));
  ++layer_;

  // The heads that share keys become further rows of one product, so the cache is never repeated.
  const Value scaled = b.mul(queries, b.half(1 / std::sqrt(static_cast<float>(channels))));
  const Value stacked = b.reshape(swap_axes(scaled), {kv_heads, flexible, channels});
  const Value scores = b.matmul(stacked, all_keys, true);
  const Value shares = b.softmax(b.add(scores, mask(heads / kv_heads)));
  return swap_axes(b.reshape(b.matmul(shares, all_values, false), {heads, flexible, channels}));
}

Value Attention::mask(int queries_per_head) {
  const auto [entry, is_new] = masks_.try_emplace(queries_per_head);
  if (is_new) {
    Builder& b = builder_;
    const Value askers = b.reshape(b.tile(positions_, {queries_per_head}), {flexible, 1});
    const Value is_later = b.compare("greater", cached_ ? slots_ : positions_, askers, Element::fp16);
    entry->second = b.mul(is_later, b.half(hidden));
  }
  return entry->second;
}

/// Stores the call's [heads, tokens, channels], and gives all that it may attend to.
Value Attention::remember(const std::string& name, const Value& fresh) {
  if (!cached_) return fresh;
  const Shape shape{fresh.shape[0], context_, fresh.shape[2]};
  return builder_.ios().has(Feature::stateful_cache) ? remember_in_state(name, shape, fresh)
                                                     : remember_in_output(name, shape, fresh);
}

Value Attention::remember_in_state(const std::string& name, const Shape& shape, const Value& fresh) {
  Builder& b = builder_;
  const Value begin = b.concat({b.integers({0}), first_, b.integers({0})}, 0);
  const Value end = b.concat({b.integers({shape[0]}), b.add(first_, count_), b.integers({shape[2]})}, 0);
  return b.update_state(b.state(name, shape), fresh, begin, end);
}

Value Attention::remember_in_output(const std::string& name, const Shape& shape, const Value& fresh) {
  Builder& b = builder_;
  const Element edge = b.ios().has(Feature::fp16_edges) ? Element::fp16 : Element::fp32;
  const Value past = b.cast(b.input(name, edge, shape), Element::fp16);
  Value updated = b.gather(b.concat({past, fresh}, 1), sources_, 1);
  b.output("next_" + name, updated, edge);
  return updated;
}

/// For each slot of an updated cache, its place in the old cache followed by the call's tokens. Slots after
/// the call repeat its last token, so nothing that the caller left there is ever read.
Value Attention::slot_sources() {
  Builder& b = builder_;
  const Value is_fresh = b.compare("greater_equal", slots_, first_, Element::int32);
  const Value moved = b.add(slots_, b.mul(is_fresh, b.binary("sub", b.integers({context_}), first_)));
  return b.binary("minimum", moved, b.add(count_, b.integers({context_ - 1})));
}

}  // namespace assay::mil
