#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "assay/backends/coreml/function.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/program/program.h"

namespace assay::mil {

/// A quantized tensor as Core ML takes it: signed codes, and an fp16 scale for each block of a row.
struct CodeBlobs {
  Constant codes;
  Constant scales;
};

/// The weights in one of Core ML's blocks. It has no short last group, so where the scheme has one, its
/// blocks are narrower and each scale is repeated. The weights stay exactly as they were.
int block_width(const Tensor& tensor);

/// Streams blobs into a package's weight.bin, a few rows at a time.
class WeightFile {
 public:
  using RowSource = std::function<void(int row, std::span<float> values)>;

  explicit WeightFile(const OutputFile& file) : file_(file) {}

  /// In fp16, with a row for each run of the shape's last dimension.
  Constant write_floats(const Shape& shape, const RowSource& source);

  /// These two release the tensor's pages as they go.
  Constant write_floats(const Shape& shape, const Tensor& tensor, const Weights& weights);
  CodeBlobs write_codes(const Tensor& tensor, const Weights& weights);

  /// Writes the header, which counts the blobs.
  void finish() const;

 private:
  Constant reserve(Element element, const Shape& shape);
  void write(const Constant& blob, std::uint64_t first_element, std::span<const std::byte> bytes) const;

  static constexpr std::size_t record_bytes = 64;

  const OutputFile& file_;
  std::uint64_t end_ = record_bytes;
  std::uint32_t blobs_ = 0;
};

}  // namespace assay::mil
