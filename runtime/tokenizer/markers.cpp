#include "assay/runtime/tokenizer/markers.h"

#include "assay/runtime/error.h"
#include "assay/runtime/tokenizer/unicode.h"

namespace assay {

void Markers::add(std::string_view text, Marker marker) {
  if (text.empty()) return;
  if (valid_utf8_prefix(text) < text.size()) throw InputError("special token {} is not UTF-8", marker.id);
  markers_.emplace(text, marker);
  first_bytes_.set(static_cast<unsigned char>(text[0]));
  sizes_.insert(text.size());
}

const Markers::Table::value_type* Markers::match(std::string_view text) const {
  for (const std::size_t size : sizes_) {
    if (const auto found = markers_.find(text.substr(0, size)); found != markers_.end()) return &*found;
  }
  return nullptr;
}

void Markers::split(std::string_view text, const std::function<void(std::string_view)>& on_text,
                    const std::function<void(Token)>& on_marker) const {
  for (std::size_t at = 0; at < text.size() && !markers_.empty();) {
    const auto* found = first_bytes_[static_cast<unsigned char>(text[at])] ? match(text.substr(at)) : nullptr;
    if (found == nullptr) {
      ++at;
      continue;
    }
    const auto& [spelling, marker] = *found;
    std::string_view before = text.substr(0, at);
    if (marker.takes_space_before) before = without_trailing_space(before);
    if (!before.empty()) on_text(before);
    on_marker(marker.id);

    text.remove_prefix(at + spelling.size());
    if (marker.takes_space_after) text = without_leading_space(text);
    at = 0;
  }
  if (!text.empty()) on_text(text);
}

}  // namespace assay
