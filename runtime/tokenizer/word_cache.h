#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "assay/runtime/tokenizer/vocabulary.h"

namespace assay {

/// Collects one text's ids a word at a time. Most words in a text are repeats, whose ids it copies from where
/// they first appeared. It lives for one call, so tokenizers share no state between threads.
class WordCache {
 public:
  /// `encode(ids)` appends the ids of a word that has not been seen.
  template <class Encode>
  void add_word(std::string_view word, Encode encode) {
    if (word.size() > longest_word) return encode(ids_);
    if (const Token known = words_.find(word); known != no_token) {
      for (auto [at, end] = ranges_[known]; at < end; ++at) ids_.push_back(Token{ids_[at]});
      return;
    }
    const std::size_t first = ids_.size();
    encode(ids_);
    if (words_.size() == most_words) return;
    words_.add(word, words_.size());
    ranges_.emplace_back(first, ids_.size());
  }

  void add_token(Token token) { ids_.push_back(token); }
  std::vector<Token> take_ids() { return std::move(ids_); }

 private:
  static constexpr std::size_t longest_word = 128;
  static constexpr int most_words = 1 << 18;

  std::vector<Token> ids_;
  Vocabulary words_;
  std::vector<std::pair<std::size_t, std::size_t>> ranges_;  ///< Of each word, in ids_.
};

}  // namespace assay
