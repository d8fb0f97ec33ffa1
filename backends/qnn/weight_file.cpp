#include "assay/backends/qnn/weight_file.h"

#include <algorithm>
#include <cmath>

#include "assay/runtime/program/layout.h"

namespace assay::qnn {
namespace {

/// Rows transposed together, so that each write to the result fills a cache line.
constexpr int band_rows = 64;
constexpr std::size_t page_bytes = 4096;

/// Takes one output's scales, and gives its signed codes. A group without a scale is all zeros.
void convert_row(const Scheme& scheme, const CodeRows& row, int output, NpuMatrix& matrix,
                 std::int8_t* codes) {
  const float scale =
      std::ranges::max(row.scales) / static_cast<float>(matrix.block > 0 ? scheme.scale_steps : 1);
  matrix.scales[output] = scale;
  const int width = matrix.block > 0 ? matrix.block : matrix.inputs;
  for (std::size_t group = 0; group < row.scales.size(); ++group) {
    const bool is_zero = row.scales[group] == 0;
    if (matrix.block > 0 && !is_zero) {
      matrix.multipliers[group * matrix.outputs + output] = std::lround(row.scales[group] / scale);
    }
    const std::span own = std::span(row.codes).subspan(group * width, width);
    std::ranges::transform(own, codes + group * width, [is_zero, zero = scheme.zero_code()](int code) {
      return is_zero ? 0 : code - zero;
    });
  }
}

/// Fills in the matrix's scales, and returns its codes, one to a byte.
std::vector<std::int8_t> transposed_codes(const Tensor& tensor, const std::byte* data, NpuMatrix& matrix) {
  const std::size_t inputs = tensor.columns;
  std::vector<std::int8_t> codes(tensor.elements());
  std::vector<std::int8_t> band(band_rows * inputs);
  CodeRows row;
  for (int first = 0; first < tensor.rows; first += band_rows) {
    const int count = std::min(band_rows, tensor.rows - first);
    for (int i = 0; i < count; ++i) {
      read_codes(tensor, data, first + i, row);
      convert_row(tensor.scheme, row, first + i, matrix, &band[i * inputs]);
    }
    for (std::size_t input = 0; input < inputs; ++input) {
      std::int8_t* line = &codes[input * tensor.rows + first];
      for (int i = 0; i < count; ++i) line[i] = band[i * inputs + input];
    }
  }
  // The NPU wants every scale positive, and the codes under these are zero.
  const float largest = std::ranges::max(matrix.scales);
  std::ranges::replace(matrix.scales, 0.0F, largest > 0 ? largest : 1);
  return codes;
}

/// Two codes to a byte, the first in the low half.
void pack_nibbles(std::vector<std::int8_t>& codes) {
  if (codes.size() % 2 != 0) codes.push_back(0);
  for (std::size_t i = 0; i < codes.size() / 2; ++i) {
    codes[i] = static_cast<std::int8_t>((codes[2 * i] & 15) | (codes[2 * i + 1] & 15) << 4);
  }
  codes.resize(codes.size() / 2);
}

NpuMatrix write_matrix(const Tensor& tensor, const std::byte* data, const OutputFile& file,
                       std::uint64_t offset) {
  const Scheme& scheme = tensor.scheme;
  NpuMatrix matrix{.inputs = tensor.columns,
                   .outputs = tensor.rows,
                   .bits = scheme.bits > 4 ? 8 : 4,
                   .block = scheme.groups(tensor.columns) > 1 ? scheme.group : 0,
                   .offset = offset,
                   .scales = std::vector<float>(tensor.rows)};
  if (matrix.block > 0) matrix.multipliers.assign(tensor.elements() / matrix.block, 1);
  std::vector<std::int8_t> codes = transposed_codes(tensor, data, matrix);
  if (matrix.bits == 4) pack_nibbles(codes);
  file.write(offset, std::as_bytes(std::span(codes)));
  return matrix;
}

}  // namespace

WeightFile::WeightFile(const Graph& graph, const Weights& weights, int begin, int end,
                       std::filesystem::path path)
    : path_(std::move(path)) {
  OutputFile file(path_);
  std::uint64_t offset = 0;
  for (const Node& node : std::span(graph.nodes).subspan(begin, end - begin)) {
    if (node.op != Op::linear) continue;
    const Tensor& tensor = graph.tensors[node.tensors[0]];
    const NpuMatrix& matrix = matrices_[node.tensors[0]] =
        write_matrix(tensor, weights.data(tensor), file, offset);
    weights.release(tensor);
    offset = round_up(offset + matrix.bytes(), page_bytes);
  }
  file.commit();
}

}  // namespace assay::qnn
