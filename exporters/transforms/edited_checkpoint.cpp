#include "assay/exporters/transforms/edited_checkpoint.h"

#include <algorithm>

#include "assay/exporters/model/decoder.h"

namespace assay {
namespace {

void multiply(std::vector<float>& product, int size, std::span<const float> factors) {
  product.resize(size, 1);
  for (int i = 0; i < size; ++i) product[i] *= factors[i % factors.size()];
}

}  // namespace

EditedCheckpoint::EditedCheckpoint(const Checkpoint& original, bool untie)
    : original_(original), config_(original.config()), rotation_(config_.width) {
  config_.tied = config_.tied && !untie;
  graph_ = build_decoder(config_);
  if (original.config().tied)
    edit_of(graph_.tensors[graph_.nodes.back().tensors[0]]).source = graph_.tensors.front().name;
}

void EditedCheckpoint::scale_rows(const Tensor& tensor, std::span<const float> factors) {
  multiply(edit_of(tensor).row_factors, tensor.rows, factors);
}

void EditedCheckpoint::scale_columns(const Tensor& tensor, std::span<const float> factors) {
  multiply(edit_of(tensor).column_factors, tensor.columns, factors);
}

EditedCheckpoint::Edit& EditedCheckpoint::edit_of(const Tensor& tensor) {
  return edits_.try_emplace(tensor.name, Edit{tensor.name, tensor.rows, tensor.columns}).first->second;
}

void EditedCheckpoint::read(const std::string& tensor, int first_row, std::span<float> values) const {
  const auto found = edits_.find(tensor);
  if (found == edits_.end()) return original_.read(tensor, first_row, values);
  const Edit& edit = found->second;
  if (!edit.columns_rotated) return read_rows(edit, first_row, values);

  // Each row of the result needs every row of the original.
  const std::lock_guard lock(mutex_);
  if (held_edit_ != &edit) {
    held_edit_ = nullptr;
    held_.resize(static_cast<std::size_t>(edit.rows) * edit.columns);
    read_rows(edit, 0, held_);
    rotation_.rotate_columns(held_);
    held_edit_ = &edit;
  }
  std::copy_n(held_.begin() + std::ptrdiff_t{first_row} * edit.columns, values.size(), values.begin());
}

void EditedCheckpoint::read_rows(const Edit& edit, int first_row, std::span<float> values) const {
  if (edit.ones) {
    std::ranges::fill(values, 1.0F);
  } else {
    original_.read(edit.source, first_row, values);
  }
  for (std::size_t row = 0; row < values.size() / edit.columns; ++row) {
    const std::span<float> weights = values.subspan(row * edit.columns, edit.columns);
    for (std::size_t i = 0; i < edit.column_factors.size(); ++i) weights[i] *= edit.column_factors[i];
    if (edit.row_factors.empty()) continue;
    const float factor = edit.row_factors[first_row + row];
    for (float& weight : weights) weight *= factor;
  }
  if (edit.rows_rotated) rotation_.rotate_rows(values);
}

}  // namespace assay
