#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "assay/exporters/checkpoint/model_config.h"

namespace assay {

/// A model's weights on disk, read a slice at a time. Whatever the files' layout, tensors have Hugging
/// Face's names ("model.layers.0.self_attn.q_proj.weight") and row order, and a tied head is read as
/// "model.embed_tokens.weight".
class Checkpoint {
 public:
  /// Opens a Hugging Face folder, a folder of Meta's shards, or one .pth or .pt file. `params` names a
  /// params.json that is not beside it. Throws InputError, naming the file and the cause, unless the files
  /// are whole and hold exactly the tensors, of the shapes, that the settings imply.
  static std::unique_ptr<Checkpoint> open(const std::filesystem::path& path,
                                          const std::filesystem::path& params = {});

  virtual ~Checkpoint() = default;

  virtual const ModelConfig& config() const = 0;

  /// Fills `values` with whole rows of a tensor, from `first_row` on. A vector is one row. Safe to call from
  /// several threads, and keeps nothing resident.
  virtual void read(const std::string& tensor, int first_row, std::span<float> values) const = 0;

  /// Every file that the weights and settings come from.
  virtual std::vector<std::filesystem::path> files() const = 0;

  /// The tokenizer's file beside the weights, if there is one.
  virtual std::optional<std::filesystem::path> tokenizer() const = 0;
};

}  // namespace assay
