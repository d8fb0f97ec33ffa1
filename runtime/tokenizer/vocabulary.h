#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/token.h"

namespace assay {

constexpr Token no_token = -1;

/// Strings by id and ids by string. It is three flat arrays, so that it loads without an allocation a token.
class Vocabulary {
 public:
  /// Sixteen times the largest vocabulary in use.
  static constexpr int max_size = 1 << 22;

  /// Ids may come in any order and leave gaps. Throws InputError when an id is taken or out of range.
  void add(std::string_view text, std::int64_t id);

  /// The id, or no_token.
  Token find(std::string_view text) const { return slots_[slot_of(text, hash(text))].id; }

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
    std::uint32_t hash = 0;
    Token id = no_token;
  };

  static std::uint32_t hash(std::string_view text) { return std::hash<std::string_view>{}(text); }

  /// The slot that holds `text`, or the free one where it belongs.
  std::size_t slot_of(std::string_view text, std::uint32_t hash) const {
    for (std::size_t at = hash;; ++at) {
      at &= slots_.size() - 1;
      const Slot& slot = slots_[at];
      if (slot.id == no_token || (slot.hash == hash && (*this)[slot.id] == text)) return at;
    }
  }

  void grow();

  std::string bytes_;
  std::vector<Place> places_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);  ///< A power of two, at most half full.
  int count_ = 0;
};

}  // namespace assay
