#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/exporters/checkpoint/model_config.h"
#include "assay/runtime/tokenizer/tokenizer.h"

namespace assay {

struct SpecialTokens {
  std::optional<Token> bos;
  std::vector<Token> eos;
  std::vector<std::string> notes;  ///< Where the sources disagree.
};

/// Gathers the BOS and stop ids from the user's metadata, the tokenizer (if not null) and the model's
/// settings. It invents none. Throws InputError when the metadata is not a JSON object or an id is out of
/// range.
SpecialTokens gather_special_tokens(const ModelConfig& config, const Tokenizer* tokenizer,
                                    const std::string& metadata);

}  // namespace assay
