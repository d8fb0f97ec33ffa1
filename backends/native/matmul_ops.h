#pragma once

#include <cstddef>
#include <cstdint>

#include "assay/backends/cpu/storage.h"

namespace assay {

/// Levels are widened from a table to codes of this many bits, so they must lie in [-32, 31].
constexpr int level_bits = 6;

/// A matrix in Layout::panels, as plain data.
struct PanelMatrix {
  const std::byte* data;
  int rows;
  int columns;
  int chunks;
  int group_chunks;
  std::size_t header_bytes;
  std::size_t panel_bytes;
  int bits;  ///< 0 for floats.
  bool symmetric;
  Storage float_type;
  const std::int8_t* levels;  ///< 16 of them, or null.
};

/// A few tokens are bound by memory, and a core reads several distant streams far faster than one: on Zen 3,
/// four give 30 GB/s and one 18. So their tasks each take some rows from several places.
constexpr int most_streams = 6;

/// Some rows of a matrix times some tokens' inputs.
struct MatmulTask {
  const PanelMatrix* matrix;
  int first_row;  ///< A multiple of Matmul::tile_rows.
  int end_row;
  int stream_rows;  ///< For a few tokens, the rows that lie any multiple of this further on are taken too.
  const std::byte* inputs;   ///< Floats, or what quantize() wrote.
  std::size_t input_stride;  ///< In bytes.
  int tokens;
  float* outputs;      ///< Rows as wide as the matrix is high.
  std::byte* scratch;  ///< MatmulOps::scratch_bytes, aligned to 64.
};

/// The kernels for one kind of matrix. Whatever the task's shape, each output is the same sequence of
/// operations, so results depend on neither the thread count nor the tokens that share a call.
struct Matmul {
  void (*multiply)(const MatmulTask& task);
  int tile_rows;
  int few_tokens;  ///< Up to this many, weights are read in streams as they are packed.
  int streams;     ///< The most that they should be read in.

  /// For int8 inputs only: encodes one token, with a scale for each `group` inputs.
  void (*quantize)(const float* x, int size, int group, std::byte* encoded);
  std::size_t encoded_chunk_bytes;
};

/// For compiled_for().
struct MatmulOps {
  static constexpr std::size_t scratch_bytes = 80 << 10;

  Matmul (*select)(const PanelMatrix& matrix, bool int8_inputs);
};

}  // namespace assay
