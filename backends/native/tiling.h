#pragma once

// How a task is cut into register tiles, for both kinds of input.

#include "assay/backends/native/panel_reader.h"

namespace assay {
inline namespace ASSAY_ISA {

/// Vectors of rows in a tile of many tokens. Narrow vectors come with twice the registers.
constexpr int tile_vectors = lanes == 4 ? 4 : 2;
constexpr int tile_rows = tile_vectors * lanes;

/// Rows unpacked at once. Each tile of inputs is then read from the level-1 cache for all of them.
constexpr int block_rows = 64;

/// A few tokens against a few vectors of rows, over some chunks of the columns.
struct Tile {
  const PanelMatrix* matrix;
  int first_row;
  int columns;
  const std::byte* inputs;  ///< Of the first token, at the first column.
  std::size_t input_stride;
  float* outputs;  ///< Of the first token, at the first row.
  std::size_t output_stride;
  int rows;         ///< That exist from the first on; may be more than the tile holds.
  bool resumes;     ///< The outputs hold the sums over earlier columns.
  int streams = 1;  ///< How many times the tile repeats, `stream_rows` apart.
  int stream_rows = 0;

  ASSAY_INLINE std::size_t stream_bytes() const { return stream_rows / panel_rows * matrix->panel_bytes; }

  template <int tokens, int vectors>
  ASSAY_INLINE void begin(Floats (&sums)[tokens][vectors]) const {
    if (!resumes) {
#pragma GCC unroll 32
      for (int i = 0; i < tokens * vectors; ++i) sums[i / vectors][i % vectors] = Floats{};
      return;
    }
    float edge[tokens * vectors * lanes];
    const bool is_whole = rows >= vectors * lanes;
    if (!is_whole) copy_rows(outputs, output_stride, tokens, rows, edge, vectors * lanes, vectors * lanes);
    const float* from = is_whole ? outputs : edge;
    const std::size_t stride = is_whole ? output_stride : vectors * lanes;
#pragma GCC unroll 32
    for (int i = 0; i < tokens * vectors; ++i)
      sums[i / vectors][i % vectors] = load(from + i / vectors * stride + i % vectors * lanes);
  }

  template <int tokens, int vectors>
  ASSAY_INLINE void end(Floats (&sums)[tokens][vectors], int stream) const {
    float edge[tokens * vectors * lanes];
    const bool is_whole = rows >= vectors * lanes;
    float* to = is_whole ? outputs + stream * stream_rows : edge;
    const std::size_t stride = is_whole ? output_stride : vectors * lanes;
#pragma GCC unroll 32
    for (int i = 0; i < tokens * vectors; ++i)
      store(to + i / vectors * stride + i % vectors * lanes, sums[i / vectors][i % vectors]);
    if (!is_whole) copy_rows(edge, stride, tokens, rows, outputs, output_stride, rows);
  }

 private:
  /// For a tile that overhangs the matrix: copies `width` floats of each row, then zeros up to `padded`.
  [[gnu::noinline]] static void copy_rows(const float* from, std::size_t from_stride, int count, int width,
                                          float* to, std::size_t to_stride, int padded) {
    for (int row = 0; row < count; ++row) {
      for (int i = 0; i < padded; ++i) to[row * to_stride + i] = i < width ? from[row * from_stride + i] : 0;
    }
  }
};

constexpr int lesser(int a, int b) { return a < b ? a : b; }

/// Calls add(weights, sums, chunk, columns left) for each chunk of each of the tile's streams, then stores
/// the sums.
template <class Reader, int tokens, bool streamed, class Add>
ASSAY_INLINE void sum_chunks(const Tile& tile, Add add) {
  const int streams = streamed ? tile.streams : 1;
  const std::size_t stream_bytes = streamed ? tile.stream_bytes() : 0;
  Floats sums[streamed ? most_streams : 1][tokens][Reader::vectors];
  for (int stream = 0; stream < streams; ++stream) tile.begin(sums[stream]);
  Reader weights(*tile.matrix, tile.first_row, 0);
  for (int chunk = 0, left = tile.columns; left > 0; ++chunk, left -= chunk_columns) {
    weights.advance();
#pragma GCC unroll 1
    for (int stream = 0; stream < streams; ++stream) {
      weights.select(stream * stream_bytes);
      add(weights, sums[stream], static_cast<std::size_t>(chunk), left);
    }
  }
  for (int stream = 0; stream < streams; ++stream) tile.end(sums[stream], stream);
}

/// Calls run(tile, tokens) over the task, reading the weights as they are packed. For a few tokens.
template <int most_tokens, int rows, class Run>
ASSAY_INLINE void for_each_packed_tile(const MatmulTask& task, Run run) {
  const PanelMatrix& matrix = *task.matrix;
  const std::size_t width = matrix.rows;
  for (int first = task.first_row; first < task.end_row; first += rows) {
    // The streams of whole tiles go together, then one that overhangs the matrix goes alone.
    for (int row = first, streams = 0; row < matrix.rows; row += streams * task.stream_rows) {
      streams = row + rows > matrix.rows ? 1 : (matrix.rows - row - rows) / task.stream_rows + 1;
      for (int token = 0; token < task.tokens; token += most_tokens) {
        const Tile tile{&matrix,
                        row,
                        matrix.columns,
                        task.inputs + token * task.input_stride,
                        task.input_stride,
                        task.outputs + token * width + row,
                        width,
                        matrix.rows - row,
                        false,
                        streams,
                        task.stream_rows};
        with_constant<most_tokens>(task.tokens - token, [&](auto tokens) { run(tile, tokens); });
      }
    }
  }
}

/// The same for many tokens: each block of weights is first unpacked into the task's scratch, by
/// unpack(row, first chunk, chunks, panels), and the tiles read that. `block` describes the scratch.
template <int most_tokens, class Unpack, class Run>
ASSAY_INLINE void for_each_unpacked_tile(const MatmulTask& task, const PanelMatrix& block,
                                         std::size_t input_chunk_bytes, Unpack unpack, Run run) {
  const PanelMatrix& matrix = *task.matrix;
  const std::size_t width = matrix.rows;
  for (int first_row = task.first_row; first_row < task.end_row; first_row += block_rows) {
    const int rows = lesser(block_rows, task.end_row - first_row);
    for (int chunk = 0; chunk < matrix.chunks; chunk += block.chunks) {
      for (int row = 0; row < rows; row += panel_rows) {
        unpack(first_row + row, chunk, lesser(block.chunks, matrix.chunks - chunk),
               task.scratch + row / panel_rows * block.panel_bytes);
      }
      const int columns = lesser(block.columns, matrix.columns - chunk * chunk_columns);
      for (int token = 0, count = 0; token < task.tokens; token += count) {
        // A lone token has too few sums to hide their latency, so it shares the last two tiles evenly.
        const int left = task.tokens - token;
        count = left == most_tokens + 1 ? left / 2 : lesser(left, most_tokens);
        const std::byte* inputs = task.inputs + token * task.input_stride + chunk * input_chunk_bytes;
        for (int row = 0; row < rows; row += tile_rows) {
          const Tile tile{&block,
                          row,
                          columns,
                          inputs,
                          task.input_stride,
                          task.outputs + token * width + first_row + row,
                          width,
                          rows - row,
                          chunk > 0};
          with_constant<most_tokens>(count, [&](auto tokens) { run(tile, tokens); });
        }
      }
    }
  }
}

}  // namespace ASSAY_ISA
}  // namespace assay
