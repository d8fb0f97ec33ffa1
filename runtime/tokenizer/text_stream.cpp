#include "assay/runtime/tokenizer/text_stream.h"

#include <utility>

#include "assay/runtime/tokenizer/unicode.h"

namespace assay {

std::string TextStream::push(Token token) {
  held_ += tokenizer_.piece(token);
  if (!started_ && !held_.empty()) {
    started_ = true;
    if (tokenizer_.adds_leading_space() && held_[0] == ' ') held_.erase(0, 1);
  }
  const std::size_t ready = held_.size() - unfinished_utf8_suffix(held_);
  std::string text = repair_utf8(std::string_view(held_).substr(0, ready));
  held_.erase(0, ready);
  return text;
}

std::string TextStream::finish() { return repair_utf8(std::exchange(held_, {})); }

std::string decode(const Tokenizer& tokenizer, std::span<const Token> tokens) {
  TextStream stream(tokenizer);
  std::string text;
  for (const Token token : tokens) text += stream.push(token);
  return text + stream.finish();
}

}  // namespace assay
