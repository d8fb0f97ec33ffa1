#include "assay/backends/coreml/weight_file.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "assay/runtime/program/layout.h"

namespace assay::mil {
namespace {

struct FileHeader {
  std::uint32_t blobs;
  std::uint32_t version = 2;
  std::array<std::uint64_t, 7> unused{};
};

struct BlobHeader {
  std::uint32_t sentinel = 0xDEADBEEF;
  std::uint32_t type;
  std::uint64_t bytes;
  std::uint64_t data_offset;
  std::uint64_t spare_bits;  ///< In the last byte.
  std::array<std::uint64_t, 4> unused{};
};

/// This file numbers the types otherwise than the model does.
struct BlobType {
  std::uint32_t number;
  int bits;
};

BlobType blob_type(Element element) {
  if (element == Element::int4) return {8, 4};
  return element == Element::int8 ? BlobType{4, 8} : BlobType{1, 16};
}

std::uint64_t elements_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies());
}

/// About half a megabyte of fp16. It is even, so that each slice of 4-bit codes starts on a byte.
int slice_rows(int columns) { return static_cast<int>(round_up((1 << 18) / columns + 1, 2)); }

/// From our unsigned codes to two's complement, in place. Of two 4-bit codes, the first is the low half.
std::span<const std::byte> to_signed(std::vector<std::uint8_t>& codes, int bits) {
  if (bits == 8) {
    for (std::uint8_t& code : codes) code ^= 0x80U;
    return std::as_bytes(std::span(codes));
  }
  if (codes.size() % 2 != 0) codes.push_back(8);
  const std::span<std::uint8_t> pairs(codes);
  for (std::size_t i = 0; i < pairs.size() / 2; ++i) pairs[i] = (pairs[2 * i] | pairs[2 * i + 1] << 4) ^ 0x88;
  return std::as_bytes(pairs.first(pairs.size() / 2));
}

}  // namespace

int block_width(const Tensor& tensor) {
  const int group = tensor.scheme.group_width(tensor.columns);
  return group >= tensor.columns ? tensor.columns : std::gcd(group, tensor.columns);
}

Constant WeightFile::reserve(Element element, const Shape& shape) {
  static_assert(sizeof(BlobHeader) == record_bytes && sizeof(FileHeader) == record_bytes);
  const BlobType type = blob_type(element);
  const std::uint64_t bits = elements_of(shape) * type.bits;
  const std::uint64_t start = end_;
  const BlobHeader header{.type = type.number,
                          .bytes = (bits + 7) / 8,
                          .data_offset = start + record_bytes,
                          .spare_bits = round_up(bits, 8) - bits};
  file_.write(start, std::as_bytes(std::span(&header, 1)));
  end_ = round_up(header.data_offset + header.bytes, record_bytes);
  ++blobs_;
  return {.element = element, .shape = shape, .blob = start};
}

void WeightFile::write(const Constant& blob, std::uint64_t first_element,
                       std::span<const std::byte> bytes) const {
  file_.write(blob.blob + record_bytes + first_element * blob_type(blob.element).bits / 8, bytes);
}

Constant WeightFile::write_floats(const Shape& shape, const RowSource& source) {
  Constant blob = reserve(Element::fp16, shape);
  const int columns = shape.back();
  const int rows = static_cast<int>(elements_of(shape) / columns);
  const std::size_t row_bytes = columns * size_of(DType::fp16);
  std::vector<float> values(columns);
  std::vector<std::byte> slice;
  for (int first = 0; first < rows; first += slice_rows(columns)) {
    const int count = std::min(slice_rows(columns), rows - first);
    slice.resize(count * row_bytes);
    for (int row = 0; row < count; ++row) {
      source(first + row, values);
      narrow(DType::fp16, values, &slice[row * row_bytes]);
    }
    write(blob, static_cast<std::uint64_t>(first) * columns, slice);
  }
  return blob;
}

Constant WeightFile::write_floats(const Shape& shape, const Tensor& tensor, const Weights& weights) {
  const int step = slice_rows(tensor.columns);
  return write_floats(shape, [&](int row, std::span<float> values) {
    read_row(tensor, weights.data(tensor), row, values);
    if ((row + 1) % step == 0 || row + 1 == tensor.rows) weights.release(tensor);
  });
}

CodeBlobs WeightFile::write_codes(const Tensor& tensor, const Weights& weights) {
  const Scheme& scheme = tensor.scheme;
  const int width = block_width(tensor);
  const int blocks = tensor.columns / width;
  CodeBlobs blobs{reserve(scheme.bits == 4 ? Element::int4 : Element::int8, {tensor.rows, tensor.columns}),
                  reserve(Element::fp16, {tensor.rows, blocks})};
  CodeRows one;
  CodeRows slice;
  std::vector<std::byte> scale_bytes;
  const int step = slice_rows(tensor.columns);
  for (int first = 0; first < tensor.rows; first += step) {
    slice.codes.clear();
    slice.scales.clear();
    for (int row = first; row < std::min(first + step, tensor.rows); ++row) {
      read_codes(tensor, weights.data(tensor), row, one);
      slice.codes.insert(slice.codes.end(), one.codes.begin(), one.codes.end());
      for (int column = 0; column < tensor.columns; column += width)
        slice.scales.push_back(one.scales[column / scheme.group_width(tensor.columns)]);
    }
    weights.release(tensor);

    scale_bytes.resize(slice.scales.size() * size_of(DType::fp16));
    narrow(DType::fp16, slice.scales, scale_bytes.data());
    write(blobs.codes, static_cast<std::uint64_t>(first) * tensor.columns,
          to_signed(slice.codes, scheme.bits));
    write(blobs.scales, static_cast<std::uint64_t>(first) * blocks, scale_bytes);
  }
  return blobs;
}

void WeightFile::finish() const {
  const FileHeader header{.blobs = blobs_};
  file_.write(0, std::as_bytes(std::span(&header, 1)));
}

}  // namespace assay::mil
