#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/token.h"

namespace assay {

constexpr Token no_token = -1;

/// Where to start looking for a key in a table whose size is a power of two, by Fibonacci hashing.
constexpr std::size_t first_slot(std::uint64_t key, std::size_t slots) {
  return key * 0x9E3779B97F4A7C15 >> (64 - std::countr_zero(slots));
}

/// Strings by id and ids by string. It is three flat arrays, so that it loads without an allocation a token.
class Vocabulary {
 public:
  /// Sixteen times the largest vocabulary in use.
  static constexpr int max_size = 1 << 22;

  /// Makes room for this many strings at once.
  void reserve(std::size_t count);

  /// Ids may come in any order and leave gaps. Throws InputError when an id is taken or out of range.
  void add(std::string_view text, std::int64_t id);

  /// The id, or no_token.
  Token find(std::string_view text) const { return slots_[slot_of(text, key_of(text))].id; }

  /// Empty for an id that was never added.
  std::string_view operator[](Token id) const {
    if (id < 0 || id >= size()) return {};
    return {bytes_.data() + places_[id].offset, places_[id].size};
  }

  /// One more than the highest id.
  int size() const { return static_cast<int>(places_.size()); }

  /// The number of different strings.
  int count() const { return count_; }

 private:
  struct Place {
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
  };
  struct Slot {
    std::uint64_t key = 0;
    Token id = no_token;
  };

  static constexpr std::size_t longest_in_key = 7;

  /// A short string, as most tokens are, is its own key, with its size in the top byte. Finding it then costs
  /// one cache miss, not three. A longer string's key is its hash, with every bit of the top byte set.
  static std::uint64_t key_of(std::string_view text) {
    if (text.size() > longest_in_key) return std::hash<std::string_view>{}(text) | 0xFFULL << 56;
    std::uint64_t key = 0;
    for (const unsigned char byte : text) key = key << 8 | byte;
    return key | static_cast<std::uint64_t>(text.size()) << 56;
  }

  /// The slot that holds `text`, or the free one where it belongs.
  std::size_t slot_of(std::string_view text, std::uint64_t key) const {
    for (std::size_t at = first_slot(key, slots_.size());; at = (at + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[at];
      if (slot.id == no_token) return at;
      if (slot.key == key && (text.size() <= longest_in_key || (*this)[slot.id] == text)) return at;
    }
  }

  std::string bytes_;
  std::vector<Place> places_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);  ///< A power of two, at most two-thirds full.
  int count_ = 0;
};

}  // namespace assay
