#pragma once

// Float inputs against weights of any kind.

#include "assay/backends/native/tiling.h"

namespace assay {
inline namespace ASSAY_ISA {

constexpr int float_tile_tokens = 6;

/// Up to this many tokens, reading the weights once for each beats unpacking them.
constexpr int few_float_tokens = 2;

template <int tokens, int vectors>
ASSAY_INLINE void copy_sums(const Floats (&from)[tokens][vectors], Floats (&to)[tokens][vectors]) {
#pragma GCC unroll 32
  for (int i = 0; i < tokens * vectors; ++i) to[i / vectors][i % vectors] = from[i / vectors][i % vectors];
}

template <class Reader, int tokens, bool packed>
[[gnu::noinline]] void float_tile(const Tile& tile) {
  const std::size_t stride = tile.input_stride / sizeof(float);
  const auto* inputs = reinterpret_cast<const float*>(tile.inputs);
  sum_chunks<Reader, tokens, packed>(
      tile, [&](const Reader& weights, auto& totals, std::size_t chunk, int left) ASSAY_INLINE_LAMBDA {
        const float* x = inputs + chunk * chunk_columns;
        Floats sums[tokens][Reader::vectors];
        copy_sums(totals, sums);
        const auto step = [&](int quad, int i) ASSAY_INLINE_LAMBDA {
          add_products(sums, x + 4 * quad + i, stride,
                       [&](int v) ASSAY_INLINE_LAMBDA { return weights.weight(v, quad, i); });
        };
        if (packed && left >= chunk_columns) {
#pragma GCC unroll 1
          for (int quad = 0; quad < chunk_quads; ++quad) {
            weights.prefetch(quad);
#pragma GCC unroll 4
            for (int i = 0; i < 4; ++i) step(quad, i);
          }
        } else if (left >= chunk_columns) {
#pragma GCC unroll 4
          for (int column = 0; column < chunk_columns; ++column) step(0, column);
        } else {
#pragma GCC unroll 1
          for (int column = 0; column < left; ++column) step(column / 4, column % 4);
        }
        copy_sums(sums, totals);
      });
}

/// `Reader<n>` reads the matrix n vectors at a time. A lone token takes `lone_token_vectors`.
template <template <int> class Reader, int lone_token_vectors>
void multiply_floats(const MatmulTask& task) {
  if (task.tokens <= few_float_tokens) {
    for_each_packed_tile<1, lone_token_vectors * lanes>(
        task, [](const Tile& tile, auto) { float_tile<Reader<lone_token_vectors>, 1, true>(tile); });
    return;
  }
  constexpr int columns = 288;  // Not a power of two, so that a block's panels do not compete for cache sets.
  constexpr std::size_t panel_bytes = sizeof(float) * panel_rows * columns;
  static_assert(panel_bytes * block_rows / panel_rows <= MatmulOps::scratch_bytes);
  const PanelMatrix block{.data = task.scratch,
                          .rows = block_rows,
                          .columns = columns,
                          .chunks = columns / chunk_columns,
                          .panel_bytes = panel_bytes};

  const auto unpack = [&](int row, int first_chunk, int chunks, std::byte* to) {
    constexpr int vectors = panel_rows / lanes;
    Reader<vectors> weights(*task.matrix, row, first_chunk);
    for (int chunk = 0; chunk < chunks; ++chunk) {
      weights.advance();
      weights.select(0);
#pragma GCC unroll 1
      for (int quad = 0; quad < chunk_quads; ++quad) {
        weights.prefetch(quad);
#pragma GCC unroll 16
        for (int i = 0; i < 4 * vectors; ++i, to += sizeof(Floats))
          store(to, weights.weight(i % vectors, quad, i / vectors));
      }
    }
  };
  for_each_unpacked_tile<float_tile_tokens>(
      task, block, sizeof(float) * chunk_columns, unpack, [](const Tile& tile, auto tokens) {
        float_tile<FloatReader<Storage::fp32, tile_vectors>, tokens, false>(tile);
      });
}

}  // namespace ASSAY_ISA
}  // namespace assay
