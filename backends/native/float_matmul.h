#pragma once

// Float inputs against weights of any kind.

#include "assay/backends/native/tiling.h"

namespace assay {
inline namespace ASSAY_ISA {

constexpr int float_tile_tokens = 6;

/// One token has a single chain of sums for each vector, so it takes four to hide their latency.
constexpr int lone_token_vectors = 4;

template <class Reader, int tokens, bool from_memory>
[[gnu::noinline]] void float_tile(const Tile& tile) {
  Floats sums[tokens][Reader::vectors];
  tile.begin(sums);
  Reader weights(*tile.matrix, tile.first_row, tile.first_chunk);
  const std::size_t stride = tile.input_stride / sizeof(float);
  const auto* x = reinterpret_cast<const float*>(tile.inputs);
  const auto step = [&](int quad, int i) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int v = 0; v < Reader::vectors; ++v) {
      const Floats w = weights.weight(v, quad, i);
#pragma GCC unroll 6
      for (int t = 0; t < tokens; ++t) sums[t][v] = fma(splat(x[t * stride + 4 * quad + i]), w, sums[t][v]);
    }
  };

  int left = tile.columns;
  for (; left >= chunk_columns; left -= chunk_columns, x += chunk_columns) {
    weights.advance();
    if constexpr (from_memory) {
#pragma GCC unroll 1
      for (int quad = 0; quad < chunk_quads; ++quad) {
        weights.prefetch(quad);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) step(quad, i);
      }
    } else {
#pragma GCC unroll 2
      for (int column = 0; column < chunk_columns; ++column) step(0, column);
    }
  }
  if (left > 0) weights.advance();
#pragma GCC unroll 1
  for (int column = 0; column < left; ++column) step(column / 4, column % 4);
  tile.end(sums);
}

/// `Reader<n>` reads the matrix n vectors at a time.
template <template <int> class Reader>
void multiply_floats(const MatmulTask& task) {
  if (task.tokens <= 2) {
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
