#pragma once

#include <string>

namespace assay {

/// JSON text. Bytes that are not UTF-8, which commit subjects and logs may hold, become U+FFFD.
/// A template, so that this header need not include the JSON library.
template <class Json>
std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace assay
