#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "assay/harness/matrix/cell.h"
#include "assay/runtime/token.h"

namespace assay {

/// What a model's cell is measured on. The harness fixes the ids, so that every worker sees the same.
struct Inputs {
  std::filesystem::path model;
  std::string checkpoint_hash;  ///< Of its weights, settings and tokenizer.
  std::string program_hash;  ///< When the cell's model is a finished program; `model` is then its checkpoint.
  bool random_text =
      false;  ///< The model has no tokenizer, so the ids are random and perplexity is not kept.

  std::vector<std::vector<Token>> windows;  ///< Scored, each from position 0.
  std::string windows_hash;
  std::vector<Token> calibration;  ///< Shares no passage with `windows`.
  std::vector<Token> timing;       ///< The workload's depth, prompt and generated tokens.

  // For llama_main, which takes text.
  std::string prompt_text;
  std::filesystem::path tokenizer;
};

/// Makes cells' inputs, hashing each model and tokenizing each text once.
class InputSource {
 public:
  InputSource();
  ~InputSource();

  /// Valid as long as this object. Throws InputError for a bad model or text.
  const Inputs& inputs(const Cell& cell);

 private:
  class Model;

  std::map<std::string, std::unique_ptr<Model>> models_;
  std::map<Settings, Inputs> inputs_;
};

}  // namespace assay
