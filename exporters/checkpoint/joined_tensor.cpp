#include "assay/exporters/checkpoint/joined_tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace assay {
namespace {

// Copies of a norm drift apart in model-parallel training. This allows two steps of bf16.
constexpr float copy_tolerance = 0x1p-6F;

bool are_slices(const std::vector<StoredTensor>& parts, const Shape& shape, std::size_t axis) {
  std::int64_t total = 0;
  for (const StoredTensor& part : parts) {
    if (axis >= shape.size() || part.shape.size() != shape.size()) return false;
    Shape slice = shape;
    slice[axis] = part.shape[axis];
    if (part.shape != slice) return false;
    total += slice[axis];
  }
  return total == shape[axis];
}

bool agree(float a, float b, float tolerance) {
  constexpr float smallest_scale = 0.1F;
  if (a == b || (std::isnan(a) && std::isnan(b))) return true;
  return std::abs(a - b) <= tolerance * std::max(std::abs(a), smallest_scale);
}

}  // namespace

JoinedTensor::JoinedTensor(std::vector<StoredTensor> parts, const Shape& shape, std::string_view settings)
    : parts_(std::move(parts)), rows_(shape.front()), columns_(shape.size() > 1 ? shape[1] : 1) {
  if (are_slices(parts_, shape, 0) || are_slices(parts_, shape, 1)) return;
  for (const StoredTensor& part : parts_) {
    if (part.shape == shape) continue;
    const std::string shards = parts_.size() > 1 ? fmt::format(" in one of {} shards", parts_.size()) : "";
    throw part.refusal(
        fmt::format("has shape [{}]{}, but {} implies [{}]; the settings are another model's, or a shard is "
                    "missing",
                    fmt::join(part.shape, ", "), shards, settings, fmt::join(shape, ", ")));
  }
  keep_one_copy(settings);
}

void JoinedTensor::keep_one_copy(std::string_view settings) {
  const std::vector<StoredTensor> others(parts_.begin() + 1, parts_.end());
  parts_.resize(1);
  for (const StoredTensor& copy : others) {
    if (const auto found = first_difference(JoinedTensor({copy}, copy.shape, settings), copy_tolerance)) {
      throw copy.refusal(fmt::format("differs from its copy in {}: value {} is {} here and {} there",
                                     parts_.front().file->path().string(), found->index, found->theirs,
                                     found->ours));
    }
  }
}

void JoinedTensor::read(std::int64_t first_row, std::span<float> values) const {
  const std::int64_t count = std::ssize(values) / columns_;
  if (first_row < 0 || first_row + count > rows_ || count * columns_ != std::ssize(values)) {
    throw std::out_of_range(
        fmt::format("{} has no {} values from row {}", parts_.front().name, values.size(), first_row));
  }
  if (head_dim_ == 0) return read_stored(first_row, values);

  const int half = head_dim_ / 2;
  for (std::int64_t row = first_row; row < first_row + count; ++row) {
    const std::int64_t channel = row % head_dim_;
    const std::int64_t stored = row - channel + 2 * (channel % half) + channel / half;
    read_stored(stored, values.subspan((row - first_row) * columns_, columns_));
  }
}

void JoinedTensor::read_stored(std::int64_t first_row, std::span<float> values) const {
  if (parts_.front().columns() < columns_) {
    for (std::int64_t row = first_row; !values.empty(); ++row) {
      for (const StoredTensor& part : parts_) {
        part.read(row, values.first(part.columns()));
        values = values.subspan(part.columns());
      }
    }
    return;
  }
  for (const StoredTensor& part : parts_) {
    const std::int64_t count =
        std::clamp<std::int64_t>((part.rows() - first_row) * columns_, 0, std::ssize(values));
    part.read(first_row, values.first(count));
    values = values.subspan(count);
    first_row = std::max<std::int64_t>(first_row - part.rows(), 0);
  }
}

std::optional<JoinedTensor::Difference> JoinedTensor::first_difference(const JoinedTensor& other,
                                                                       float tolerance) const {
  const std::int64_t step = std::max<std::int64_t>((1 << 15) / columns_, 1);
  std::vector<float> ours;
  std::vector<float> theirs;
  for (std::int64_t row = 0; row < rows_; row += step) {
    ours.resize(std::min(step, rows_ - row) * columns_);
    theirs.resize(ours.size());
    read(row, ours);
    other.read(row, theirs);
    if (std::memcmp(ours.data(), theirs.data(), ours.size() * sizeof(float)) == 0) continue;
    for (std::int64_t i = 0; i < std::ssize(ours); ++i) {
      if (!agree(ours[i], theirs[i], tolerance)) return Difference{row * columns_ + i, ours[i], theirs[i]};
    }
  }
  return std::nullopt;
}

}  // namespace assay
