#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace assay {

/// How many of the leading bytes are well-formed UTF-8.
std::size_t valid_utf8_prefix(std::string_view bytes);

/// How many of the trailing bytes begin a character that more bytes could complete.
std::size_t unfinished_utf8_suffix(std::string_view bytes);

/// The bytes, with U+FFFD for each ill-formed sequence.
std::string repair_utf8(std::string_view bytes);

// The rest take well-formed UTF-8.

/// The length of the character that starts with this byte.
constexpr std::size_t character_size(unsigned char lead) {
  return 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0);
}

char32_t first_character(std::string_view text);
std::string to_utf8(char32_t character);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

enum class NormalForm : std::uint8_t { nfc, nfd, nfkc, nfkd };

/// Leaves characters newer than Unicode 9 alone, as the `tokenizers` library does.
std::string normalize(std::string_view text, NormalForm form);

}  // namespace assay
