#include "assay/backends/cpu/attention.h"

#include <algorithm>
#include <cmath>

namespace assay {
namespace {

// Queries in a task: enough that a segment of keys and values is fetched once for many.
constexpr int tile_queries = 48;

int ceil_div(int a, int b) { return (a + b - 1) / b; }

}  // namespace

/// The queries that some consecutive tokens put to one KV head.
struct Attention::Tile {
  struct Queries {
    const float* scaled;
    const int* visible;
  };

  Rows q;
  Rows y;
  int end;  ///< The position after the last of these tokens.
  const KvCache& kv;
  int head;

  const HeadCache& cache() const { return kv.head(head); }
  int group() const { return q.width / (kv.shape().heads * kv.shape().head_dim); }
  int count() const { return q.count * group(); }
  std::size_t partial_floats() const {
    return static_cast<std::size_t>(count()) * AttentionOps::partial_size(cache().padded_dim);
  }

  /// Calls visit(index, token, offset in the token's row) for each query.
  template <class Visit>
  void for_each_query(Visit visit) const {
    const int heads = group();
    for (int token = 0, index = 0; token < q.count; ++token) {
      for (int i = 0; i < heads; ++i) visit(index++, token, (head * heads + i) * cache().head_dim);
    }
  }

  Queries gather(Scratch& scratch) const {
    const int dim = cache().head_dim;
    auto* scaled = scratch.queries.reserve<float>(count() * dim);
    int* visible = scratch.visible.reserve<int>(count());
    const float scale = 1 / std::sqrt(static_cast<float>(dim));
    for_each_query([&](int index, int token, int offset) {
      rescale(&q[token][offset], scale, cache().keys.channel_scales, scaled + index * dim);
      visible[index] = end - q.count + token + 1;
    });
    return {scaled, visible};
  }

  void finish(const float* partials) const {
    const int padded = cache().padded_dim;
    for_each_query([&](int index, int token, int offset) {
      const float* partial = partials + index * AttentionOps::partial_size(padded);
      rescale(partial, 1 / partial[padded + 1], cache().values.channel_scales, &y[token][offset]);
    });
  }

  void rescale(const float* from, float scale, const float* channel_scales, float* to) const {
    const int dim = cache().head_dim;
    for (int i = 0; i < dim; ++i) to[i] = from[i] * scale;
    for (int i = 0; channel_scales != nullptr && i < dim; ++i) to[i] *= channel_scales[i];
  }
};

void Attention::run(Rows q, Rows k, Rows v, KvCache& cache, int position, Rows y) {
  const int heads = cache.shape().heads;
  const int end = position + k.count;
  const int tile_tokens = std::max(1, tile_queries / (q.width / k.width));
  const int tiles = ceil_div(q.count, tile_tokens);
  const auto store = [&](int head, int /*thread*/) {
    for (int token = 0; token < k.count; ++token) cache.store(head, position + token, k[token], v[token]);
  };

  if (tiles == 1 && end <= AttentionOps::segment) {
    pool_.for_each(heads, [&](int head, int thread) {
      store(head, thread);
      attend_tile({q, y, end, cache, head}, scratch_[thread]);
    });
    return;
  }
  pool_.for_each(heads, store);
  if (tiles == 1) {
    attend_split(q, cache, end, y);
    return;
  }
  // Later tokens see more keys, so they go first and the short tasks even out the threads at the end.
  pool_.for_each(heads * tiles, [&](int task, int thread) {
    const int first = (tiles - 1 - task % tiles) * tile_tokens;
    const int count = std::min(tile_tokens, q.count - first);
    attend_tile(
        {q.slice(first, count), y.slice(first, count), end - q.count + first + count, cache, task / tiles},
        scratch_[thread]);
  });
}

void Attention::attend_tile(const Tile& tile, Scratch& scratch) const {
  const auto [queries, visible] = tile.gather(scratch);
  auto* total = scratch.partials.reserve<float>(2 * tile.partial_floats());
  float* latest = total + tile.partial_floats();
  ops_.attend(tile.cache(), 0, queries, visible, tile.count(), total);
  for (int start = AttentionOps::segment; start < tile.end; start += AttentionOps::segment) {
    ops_.attend(tile.cache(), start, queries, visible, tile.count(), latest);
    ops_.merge(total, latest, tile.count(), tile.cache().padded_dim);
  }
  tile.finish(total);
}

// A few tokens give too few tiles to share out, so each segment is a task.
void Attention::attend_split(Rows q, const KvCache& cache, int end, Rows y) {
  const int heads = cache.shape().heads;
  const int segments = ceil_div(end, AttentionOps::segment);
  const std::size_t size = Tile{q, y, end, cache, 0}.partial_floats();
  auto* partials = segment_partials_.reserve<float>(size * heads *
                                                    ceil_div(cache.shape().capacity, AttentionOps::segment));

  pool_.for_each(heads * segments, [&](int task, int thread) {
    const Tile tile{q, y, end, cache, task / segments};
    const auto [queries, visible] = tile.gather(scratch_[thread]);
    ops_.attend(tile.cache(), task % segments * AttentionOps::segment, queries, visible, tile.count(),
                partials + task * size);
  });
  for (int head = 0; head < heads; ++head) {
    const Tile tile{q, y, end, cache, head};
    float* total = partials + head * size * segments;
    for (int i = 1; i < segments; ++i)
      ops_.merge(total, total + i * size, tile.count(), tile.cache().padded_dim);
    tile.finish(total);
  }
}

}  // namespace assay
