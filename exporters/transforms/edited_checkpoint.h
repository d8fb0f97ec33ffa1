#pragma once

#include <map>
#include <mutex>

#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/exporters/transforms/rotation.h"
#include "assay/runtime/program/graph.h"

namespace assay {

/// A checkpoint whose tensors are scaled and rotated as they are read. While the edits are being made, one
/// thread has it to itself.
class EditedCheckpoint : public Checkpoint {
 public:
  /// `original` must outlive this. With `untie`, a tied head becomes a tensor that can be edited alone.
  EditedCheckpoint(const Checkpoint& original, bool untie);

  /// The model, whose tensors the edits name.
  const Graph& graph() const { return graph_; }

  /// Factors accumulate, and apply before any rotation. Fewer factors than rows or columns are repeated.
  void scale_rows(const Tensor& tensor, std::span<const float> factors);
  void scale_columns(const Tensor& tensor, std::span<const float> factors);

  void fill_with_ones(const Tensor& tensor) { edit_of(tensor).ones = true; }

  /// By Rotation(config().width). A tensor whose columns are rotated is held whole until another such is
  /// read.
  void rotate_rows(const Tensor& tensor) { edit_of(tensor).rows_rotated = true; }
  void rotate_columns(const Tensor& tensor) { edit_of(tensor).columns_rotated = true; }

  const ModelConfig& config() const override { return config_; }
  void read(const std::string& tensor, int first_row, std::span<float> values) const override;
  std::vector<std::filesystem::path> files() const override { return original_.files(); }
  std::optional<std::filesystem::path> tokenizer() const override { return original_.tokenizer(); }

 private:
  struct Edit {
    std::string source;
    int rows = 0;
    int columns = 0;
    std::vector<float> row_factors;
    std::vector<float> column_factors;
    bool ones = false;
    bool rows_rotated = false;
    bool columns_rotated = false;
  };

  Edit& edit_of(const Tensor& tensor);
  void read_rows(const Edit& edit, int first_row, std::span<float> values) const;

  const Checkpoint& original_;
  ModelConfig config_;
  Graph graph_;
  Rotation rotation_;
  std::map<std::string, Edit> edits_;

  mutable std::mutex mutex_;
  mutable const Edit* held_edit_ = nullptr;
  mutable std::vector<float> held_;
};

}  // namespace assay
