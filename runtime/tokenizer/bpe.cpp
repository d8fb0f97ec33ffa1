#include "assay/runtime/tokenizer/bpe.h"

#include <algorithm>

#include "assay/runtime/tokenizer/alphabet.h"
#include "assay/runtime/tokenizer/unicode.h"

namespace assay {

void BpeEncoder::encode(std::string_view word, std::vector<Token>& ids) {
  if (const Token whole = model_.whole_words ? model_.vocabulary.find(word) : no_token; whole != no_token) {
    return ids.push_back(whole);
  }
  start(word);
  const int sentinel = static_cast<int>(symbols_.size()) - 1;
  for (int left = 0; left < sentinel; ++left) consider(word, left);

  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end());
    const Candidate best = heap_.back();
    heap_.pop_back();
    Symbol& left = symbols_[best.left];
    Symbol& right = symbols_[left.next];
    if (left.id == no_token || right.next != best.end) continue;

    left.id = best.merge.result;
    left.next = best.end;
    right.id = no_token;
    symbols_[best.end].previous = best.left;
    if (left.previous >= 0) consider(word, left.previous);
    consider(word, best.left);
  }
  for (int at = 0; at != sentinel; at = symbols_[at].next) ids.push_back(symbols_[at].id);
}

void BpeEncoder::start(std::string_view word) {
  symbols_.clear();
  bool after_unknown = false;
  for (int at = 0; at < std::ssize(word);) {
    const std::string_view unit = word.substr(at, model_.starts_from_bytes ? 1 : character_size(word[at]));
    const Token id = model_.vocabulary.find(unit);
    const bool unknown = id == no_token && !(model_.byte_fallback && push_bytes(unit, at));
    if (id != no_token) push(id, at);
    if (unknown && model_.unknown != no_token && !(after_unknown && model_.fuse_unknown))
      push(model_.unknown, at);
    after_unknown = unknown;
    at += static_cast<int>(unit.size());
  }
  push(no_token, static_cast<int>(word.size()));
}

/// Pushes nothing, and returns false, unless every byte has a token.
bool BpeEncoder::push_bytes(std::string_view character, int offset) {
  const std::size_t before = symbols_.size();
  for (const char byte : character) {
    push(model_.vocabulary.find(byte_piece(byte)), offset++);
    if (symbols_.back().id == no_token) {
      symbols_.resize(before);
      return false;
    }
  }
  return true;
}

void BpeEncoder::push(Token id, int offset) {
  const int index = static_cast<int>(symbols_.size());
  symbols_.push_back({id, offset, index - 1, index + 1});
}

/// Queues the merge of a symbol with its right neighbour, if there is one.
void BpeEncoder::consider(std::string_view word, int left) {
  const Symbol& first = symbols_[left];
  const Symbol& second = symbols_[first.next];
  if (second.id == no_token) return;

  Merge merge;
  if (model_.ranks.empty()) {
    merge = model_.merges.find(first.id, second.id);
  } else {
    const Token joined =
        model_.vocabulary.find(word.substr(first.offset, symbols_[second.next].offset - first.offset));
    if (joined != no_token) merge = {joined, model_.ranks[joined]};
  }
  if (merge.result == no_token) return;
  heap_.push_back({merge, left, second.next});
  std::push_heap(heap_.begin(), heap_.end());
}

}  // namespace assay
