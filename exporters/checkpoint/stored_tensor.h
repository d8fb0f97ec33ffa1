#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "assay/runtime/dtype.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {

using Shape = std::vector<std::int64_t>;

/// A tensor where it lies in a file, seen as rows along its first axis: a vector's rows hold one value each.
struct StoredTensor {
  std::shared_ptr<const InputFile> file;
  std::string name;
  DType type = DType::fp32;
  Shape shape;
  std::uint64_t offset = 0;     ///< In bytes.
  std::int64_t row_stride = 0;  ///< In values. Exceeds columns() in a view of a wider tensor.

  std::int64_t rows() const { return shape.empty() ? 1 : shape.front(); }
  std::int64_t columns() const;

  /// From the first value to the end of the last. Throws InputError when the shape or stride is absurd.
  std::uint64_t extent_bytes() const;

  /// Fills `values` with whole rows.
  void read(std::int64_t first_row, std::span<float> values) const;

  /// An error that names the file and this tensor.
  InputError refusal(std::string_view cause) const;
  InputError unsupported_type(std::string_view type_name) const;
};

/// What a checkpoint's weight files hold.
struct StoredModel {
  std::map<std::string, std::vector<StoredTensor>> tensors;  ///< A name has a part in each file that has it.
  std::string settings;  ///< As JSON, when they are saved with the weights.
};

}  // namespace assay
