#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "assay/runtime/tokenizer/vocabulary.h"

namespace assay {

/// What two neighbouring tokens become. Lower ranks merge first.
struct Merge {
  Token result = no_token;
  float rank = 0;
};

/// The merges that a tokenizer.json lists, by pair, in one flat hash table.
class MergeTable {
 public:
  /// At most `capacity` merges may be added.
  explicit MergeTable(std::size_t capacity) : slots_(std::bit_ceil(capacity * 3 / 2 + 2)) {}
  MergeTable() : MergeTable(0) {}

  void add(Token left, Token right, Merge merge) { slots_[slot_of(left, right)] = {left, right, merge}; }

  /// Its result is no_token when the pair does not merge.
  Merge find(Token left, Token right) const { return slots_[slot_of(left, right)].merge; }

 private:
  struct Slot {
    Token left = no_token;
    Token right = no_token;
    Merge merge;
  };

  std::size_t slot_of(Token left, Token right) const {
    const std::uint64_t key = static_cast<std::uint64_t>(left) * Vocabulary::max_size + right;
    for (std::size_t at = first_slot(key, slots_.size());; at = (at + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[at];
      if (slot.left == no_token || (slot.left == left && slot.right == right)) return at;
    }
  }

  std::vector<Slot> slots_;
};

}  // namespace assay
