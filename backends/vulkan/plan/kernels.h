#pragma once

#include <span>

#include "assay/backends/vulkan/plan/dispatch.h"
#include "assay/backends/vulkan/plan/limits.h"

// Each shader's push constants, field for field, and the choice of its workgroups. The shaders explain the
// fields.
namespace assay::vulkan {

/// Up to this many tokens, a linear reads its weights once for each rather than filling a tile.
constexpr int few_tokens = 8;

struct MatrixArguments {
  /// For the panels of `tensor` that begin at that word of a page.
  MatrixArguments(const Tensor& tensor, std::uint32_t first_word);

  std::uint32_t start;
  std::uint32_t panel_words;
  std::uint32_t group_shift;
};

struct EmbeddingArguments {
  MatrixArguments table;
  std::uint32_t first_row, rows, quads, ids;
  View y;
};

struct NormArguments {
  View x, y;
  std::uint32_t gain, width;
  float epsilon;
};

enum class Ending : std::uint32_t { plain, logits, gated, added, rotated };

/// A linear's input, and what is fused onto either end of it.
struct LinearWork {
  std::uint32_t tokens = 0;
  View x;
  std::uint32_t gain = none;
  float epsilon = 0;
  Ending ending = Ending::plain;
  std::uint32_t bias = none;
  View residual;
  View y;
  std::uint32_t query_heads = 0, kv_heads = 0;
  View turns;
  View cache;
};

struct ElementwiseArguments {
  View a, b, y;
  std::uint32_t quads, gated;
};

struct HeadsPart {
  View x, y;
  std::uint32_t heads = 0, rotated = 0, cached = 0, scales = none;
};

struct AttentionArguments {
  View q, y, cache;
  std::uint32_t tokens, skipped, group, kv_heads, reach, key_scales, value_scales;
};

struct MergeArguments {
  View partials, y;
  std::uint32_t heads;
};

/// How heads are shaped and cached.
struct HeadFormat {
  CacheType cache_type{};
  std::uint32_t quads = 1;
};

Dispatch embedding_dispatch(const Scheme& scheme, const EmbeddingArguments& arguments, int tokens);
Dispatch norm_dispatch(const NormArguments& arguments, int runs, int tokens);
Dispatch elementwise_dispatch(const ElementwiseArguments& arguments, int tokens);
Dispatch heads_dispatch(HeadFormat format, View turns, std::span<const HeadsPart> parts, int tokens);
Dispatch merge_dispatch(HeadFormat format, const MergeArguments& arguments, int splits, int tokens);

/// Multiplies the `rows` rows of `tensor` that begin at that word of a page.
Dispatch linear_dispatch(const Tensor& tensor, std::uint32_t first_word, int rows, const LinearWork& work,
                         HeadFormat format, const Limits& limits);

/// Into how many parts attention cuts a cache that is filled up to `reach`.
int attention_splits(int tokens, int reach);
Dispatch attention_dispatch(HeadFormat format, const AttentionArguments& arguments, int splits,
                            const Limits& limits);

}  // namespace assay::vulkan
