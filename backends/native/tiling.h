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
  int first_chunk;
  int columns;
  const std::byte* inputs;  ///< Of the first token, at the first column.
  std::size_t input_stride;
  float* outputs;  ///< Of the first token, at the first row.
  std::size_t output_stride;
  int rows;      ///< That exist from the first on; may be more than the tile holds.
  bool resumes;  ///< The outputs hold the sums over earlier columns.

  template <int tokens, int vectors>
  ASSAY_INLINE void begin(Floats (&sums)[tokens][vectors]) const {
    for_each_sum(sums,
                 [&](Floats& sum, float* at, auto count) { sum = resumes ? load(at, count) : Floats{}; });
  }

  template <int tokens, int vectors>
  ASSAY_INLINE void end(Floats (&sums)[tokens][vectors]) const {
    for_each_sum(sums, [](Floats& sum, float* at, auto count) { store(at, sum, count); });
  }

 private:
  template <int tokens, int vectors, class Visit>
  ASSAY_INLINE void for_each_sum(Floats (&sums)[tokens][vectors], Visit visit) const {
#pragma GCC unroll 32
    for (int i = 0; i < tokens * vectors; ++i) {
      const int row = i % vectors * lanes;
      float* at = outputs + i / vectors * output_stride + row;
      if (rows >= vectors * lanes) [[likely]] {
        visit(sums[i / vectors][i % vectors], at, std::integral_constant<int, lanes>());
      } else {
        visit(sums[i / vectors][i % vectors], at, rows < row ? 0 : rows - row < lanes ? rows - row : lanes);
      }
    }
  }
};

constexpr int lesser(int a, int b) { return a < b ? a : b; }

/// Calls run(tile, tokens) over the task, reading the weights as they are packed. For a few tokens.
template <int most_tokens, int rows, class Run>
ASSAY_INLINE void for_each_packed_tile(const MatmulTask& task, Run run) {
  const PanelMatrix& matrix = *task.matrix;
  const std::size_t width = matrix.rows;
  for (int row = task.first_row; row < task.end_row; row += rows) {
    for (int token = 0; token < task.tokens; token += most_tokens) {
      const Tile tile{&matrix,
                      row,
                      0,
                      matrix.columns,
                      task.inputs + token * task.input_stride,
                      task.input_stride,
                      task.outputs + token * width + row,
                      width,
                      task.end_row - row,
                      false};
      with_constant<most_tokens>(task.tokens - token, [&](auto tokens) { run(tile, tokens); });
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
      for (int token = 0; token < task.tokens; token += most_tokens) {
        const std::byte* inputs = task.inputs + token * task.input_stride + chunk * input_chunk_bytes;
        for (int row = 0; row < rows; row += tile_rows) {
          const Tile tile{&block,
                          row,
                          0,
                          columns,
                          inputs,
                          task.input_stride,
                          task.outputs + token * width + first_row + row,
                          width,
                          rows - row,
                          chunk > 0};
          with_constant<most_tokens>(task.tokens - token, [&](auto tokens) { run(tile, tokens); });
        }
      }
    }
  }
}

}  // namespace ASSAY_ISA
}  // namespace assay
