#include "assay/backends/cpu/attention_ops.h"

#include "assay/backends/cpu/simd/lanes.h"

namespace assay {
namespace {

constexpr int tile = HeadCache::tile;
constexpr int segment = AttentionOps::segment;

// Six queries by two vectors, with their operands, fill AVX2's 16 registers.
constexpr int most_queries = 6;

constexpr float no_score = -1e30F;

/// exp(x), but 0 where it would be too small to matter: products with it could be subnormal, which is slow.
ASSAY_INLINE Floats weight_of(Floats x) { return x > -50 ? exp(x) : Floats{}; }

/// c[r][0, tile) = the sum over i < depth of a[r][i] * b[i][0, tile). Both of attention's products are this.
/// Each step also fetches as many bytes from `ahead`, since two streams from memory are faster than one.
template <Storage storage, int rows, bool prefetches>
ASSAY_INLINE void multiply(const float* a, int a_stride, const std::byte* b, int b_stride, int depth,
                           float* c, int c_stride, const std::byte* ahead) {
  constexpr int vectors = rows <= 3 && 4 * lanes <= tile ? 4 : 2;
  for (int column = 0; column < tile; column += vectors * lanes) {
    Floats sums[rows][vectors] = {};
    const std::byte* line = b + column * size_of(storage);
#pragma GCC unroll 2
    for (int i = 0; i < depth; ++i, line += b_stride * size_of(storage)) {
      if constexpr (prefetches) {
        __builtin_prefetch(ahead);
        if (vectors * lanes * size_of(storage) > 64) __builtin_prefetch(ahead + 64);
        ahead += vectors * lanes * size_of(storage);
      }
      add_products(sums, a + i, a_stride,
                   [&](int v) { return load_widened<storage>(line + v * lanes * size_of(storage)); });
    }
#pragma GCC unroll 6
    for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) store(c + r * c_stride + column + v * lanes, sums[r][v]);
    }
  }
}

/// Turns `count` scores, of which `visible` are real, into weights, and fills in a partial's last two fields.
void weigh(float* scores, int count, int visible, const float* key_scales, const float* value_scales,
           float* totals) {
  Floats highest = splat(no_score);
  for (int i = 0; i < count; i += lanes) {
    Floats score = load(scores + i);
    if (key_scales != nullptr) score *= load(key_scales + i);
    if (i + lanes > visible) score = lane_numbers() < visible - i ? score : splat(2 * no_score);
    store(scores + i, score);
    highest = max(highest, score);
  }
  const float top = max_of(highest);
  Floats sum{};
  for (int i = 0; i < count; i += lanes) {
    const Floats weight = weight_of(load(scores + i) - top);
    sum += weight;
    store(scores + i, value_scales != nullptr ? weight * load(value_scales + i) : weight);
  }
  totals[0] = top;
  totals[1] = sum_of(sum);
}

template <Storage storage, int rows>
void attend_tile(const HeadCache& cache, int start, const float* queries, const int* visible,
                 float* partials) {
  const int dim = cache.head_dim;
  const int padded = cache.padded_dim;
  const int stride = AttentionOps::partial_size(padded);
  const int seen = visible[rows - 1] - start;
  const int count = seen < 0 ? 0 : seen > segment ? segment : seen;
  const auto from_start = [&](const float* scales) { return scales != nullptr ? scales + start : nullptr; };

  const std::byte* values = cache.values.elements + size_of(storage) * start * padded;
  alignas(64) float scores[rows][segment];
  for (int first = 0; first < count; first += tile) {
    const std::byte* keys = cache.keys.elements + size_of(storage) * (start + first) * dim;
    multiply<storage, rows, (rows < most_queries)>(queries, dim, keys, tile, dim, &scores[0][first], segment,
                                                   values + size_of(storage) * first * padded);
  }
  for (int r = 0; r < rows; ++r) {
    weigh(scores[r], count, visible[r] - start, from_start(cache.keys.token_scales),
          from_start(cache.values.token_scales), partials + r * stride + padded);
  }
  for (int first = 0; first < padded; first += tile) {
    multiply<storage, rows, false>(scores[0], segment, values + size_of(storage) * first, padded, count,
                                   partials + first, stride, nullptr);
  }
}

void attend(const HeadCache& cache, int start, const float* queries, const int* visible, int count,
            float* partials) {
  const int stride = AttentionOps::partial_size(cache.padded_dim);
  with_constant<4>(static_cast<int>(cache.storage) + 1, [&](auto storage) {
    for (int first = 0; first < count; first += most_queries) {
      with_constant<most_queries>(count - first, [&](auto rows) {
        attend_tile<static_cast<Storage>(decltype(storage)::value - 1), rows>(
            cache, start, queries + first * cache.head_dim, visible + first, partials + first * stride);
      });
    }
  });
}

void merge(float* partials, const float* later, int count, int padded_dim) {
  const int stride = AttentionOps::partial_size(padded_dim);
  for (int row = 0; row < count; ++row, partials += stride, later += stride) {
    const Floats top = max(splat(partials[padded_dim]), splat(later[padded_dim]));
    const Floats kept = weight_of(partials[padded_dim] - top);
    const Floats added = weight_of(later[padded_dim] - top);
    for (int i = 0; i < padded_dim; i += lanes)
      store(partials + i, load(partials + i) * kept + load(later + i) * added);
    partials[padded_dim] = top[0];
    partials[padded_dim + 1] = partials[padded_dim + 1] * kept[0] + later[padded_dim + 1] * added[0];
  }
}

}  // namespace

template <>
AttentionOps compiled<AttentionOps, this_isa>() {
  return {attend, merge};
}

}  // namespace assay
