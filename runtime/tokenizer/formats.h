#pragma once

#include <memory>
#include <string_view>

#include "assay/runtime/tokenizer/tokenizer.h"

namespace assay {

// The readers behind Tokenizer::parse, which puts the file's name before their InputErrors.

std::unique_ptr<Tokenizer> parse_tokenizer_json(std::string_view bytes);
std::unique_ptr<Tokenizer> parse_sentencepiece(std::string_view bytes);
std::unique_ptr<Tokenizer> parse_tiktoken(std::string_view bytes);
std::unique_ptr<Tokenizer> parse_llama2c(std::string_view bytes);

}  // namespace assay
