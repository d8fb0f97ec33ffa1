#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "assay/runtime/program/graph.h"

// Where each weight of a tensor sits in its bytes; docs/program-format.md has the specification.
namespace assay {

/// Tensors, and the parts of one, start at multiples of this.
constexpr std::size_t tensor_alignment = 64;

/// Layout::rows: every row's codes or floats, then every row's scales, then every row's offsets.
struct RowLayout {
  explicit RowLayout(const Tensor& tensor);

  std::size_t row_bytes;
  std::size_t row_scale_bytes;
  std::uint64_t scales;
  std::uint64_t offsets;
  std::uint64_t bytes;
};

/// Layout::panels: 16 rows side by side, one to each 32-bit lane, so that a vector of any width takes the
/// same step along several rows. A panel is a run of groups: 16 scales, 16 offsets if any, then its chunks.
struct PanelLayout {
  static constexpr int rows = 16;
  static constexpr int chunk_columns = 32;
  static constexpr int line_bytes = 64;  ///< Four bytes for each row. A chunk has one line for each bit.

  explicit PanelLayout(const Tensor& tensor);

  int panels;
  int chunks;        ///< In a row; the last is padded.
  int group_chunks;  ///< In every group but the last.
  std::size_t header_bytes;
  std::size_t chunk_bytes;
  std::size_t panel_bytes;
};

/// Consecutive rows of a quantized tensor, one byte a code.
struct CodeRows {
  std::vector<std::uint8_t> codes;
  std::vector<float> scales;   ///< One for each group of each row.
  std::vector<float> offsets;  ///< Likewise, when the scheme is asymmetric.
};

/// Receives bytes and their offset within the tensor.
using ByteSink = std::function<void(std::uint64_t offset, std::span<const std::byte> bytes)>;

/// Packs rows from `first_row` on. It, and their count unless they end the tensor, are multiples of 16.
void pack_codes(const Tensor& tensor, int first_row, const CodeRows& rows, const ByteSink& sink);
void pack_floats(const Tensor& tensor, int first_row, std::span<const float> values, const ByteSink& sink);

/// One row of a quantized tensor.
void read_codes(const Tensor& tensor, const std::byte* data, int row, CodeRows& result);

/// The values that one row of any tensor stands for. Allocates nothing.
void read_row(const Tensor& tensor, const std::byte* data, int row, std::span<float> values);

}  // namespace assay
