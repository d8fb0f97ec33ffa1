#pragma once

#include <bitset>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "assay/runtime/token.h"

namespace assay {

/// A token that is found in the text whole, before anything is split or merged, such as "<|im_start|>".
struct Marker {
  Token id = 0;
  bool takes_space_before = false;
  bool takes_space_after = false;
};

class Markers {
 public:
  void add(std::string_view text, Marker marker);

  /// Reports the markers in `text`, leftmost and then longest first, and the non-empty stretches around them.
  void split(std::string_view text, const std::function<void(std::string_view)>& on_text,
             const std::function<void(Token)>& on_marker) const;

 private:
  using Table = std::map<std::string, Marker, std::less<>>;

  /// The longest marker that `text` starts with, or null.
  const Table::value_type* match(std::string_view text) const;

  Table markers_;
  std::bitset<256> first_bytes_;
  std::set<std::size_t, std::greater<>> sizes_;
};

}  // namespace assay
