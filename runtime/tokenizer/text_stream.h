#pragma once

#include <span>
#include <string>

#include "assay/runtime/tokenizer/tokenizer.h"

namespace assay {

/// Decodes a sequence as it grows. Everything that it returns is well-formed UTF-8.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  /// The text that this token completes. The start of a character is held until the rest arrives.
  std::string push(Token token);

  /// What was still held, as U+FFFD.
  std::string finish();

 private:
  const Tokenizer& tokenizer_;
  std::string held_;
  bool started_ = false;
};

/// A whole sequence's text, without its special markers.
std::string decode(const Tokenizer& tokenizer, std::span<const Token> tokens);

}  // namespace assay
