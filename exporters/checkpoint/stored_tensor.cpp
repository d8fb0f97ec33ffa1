#include "assay/exporters/checkpoint/stored_tensor.h"

#include <algorithm>
#include <array>

namespace assay {
namespace {

// Two such counts and a value's size multiply without overflow.
constexpr std::int64_t max_count = std::int64_t{1} << 30;

void read_run(const StoredTensor& tensor, std::int64_t first_value, std::span<float> values) {
  std::array<std::byte, 1 << 16> buffer;  // Stays in cache between the kernel's copy and the widening.
  const std::size_t size = size_of(tensor.type);
  for (std::size_t done = 0; done < values.size();) {
    const std::size_t count = std::min(values.size() - done, buffer.size() / size);
    tensor.file->read(tensor.offset + (first_value + done) * size, std::span(buffer).first(count * size));
    widen(tensor.type, buffer.data(), values.subspan(done, count));
    done += count;
  }
}

}  // namespace

std::int64_t StoredTensor::columns() const {
  std::int64_t count = 1;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    if (shape[axis] < 1 || shape[axis] > max_count / count) throw refusal("has an impossible shape");
    count *= shape[axis];
  }
  return count;
}

std::uint64_t StoredTensor::extent_bytes() const {
  if (rows() < 1 || rows() > max_count) throw refusal("has an impossible shape");
  if (row_stride < 0 || row_stride > max_count) throw refusal("has an impossible stride");
  return ((rows() - 1) * row_stride + columns()) * size_of(type);
}

void StoredTensor::read(std::int64_t first_row, std::span<float> values) const {
  const std::int64_t width = columns();
  const std::size_t run = row_stride == width ? values.size() : width;
  for (std::size_t done = 0; done < values.size(); done += run) {
    read_run(*this, first_row++ * row_stride, values.subspan(done, run));
  }
}

InputError StoredTensor::refusal(std::string_view cause) const {
  return InputError("{}: tensor {:.200} {}", file->path().string(), name, cause);
}

InputError StoredTensor::unsupported_type(std::string_view type_name) const {
  return refusal(fmt::format(
      "is stored as {:.40}; Assay reads fp32, fp16 and bf16, so use the model's unquantized checkpoint",
      type_name));
}

}  // namespace assay
