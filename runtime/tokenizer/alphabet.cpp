#include "assay/runtime/tokenizer/alphabet.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "assay/runtime/tokenizer/unicode.h"

namespace assay {
namespace {

/// Bytes that Latin-1 prints stand for themselves; the others take the characters from U+0100 on.
constexpr std::array<char32_t, 256> letters = [] {
  std::array<char32_t, 256> table{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < table.size(); ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    table[byte] = printable ? byte : spare++;
  }
  return table;
}();

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) {
    if (letters[byte] < 0x80) {
      spelling += static_cast<char>(byte);
    } else {
      spelling += to_utf8(letters[byte]);
    }
  }
  return spelling;
}

std::string from_byte_alphabet(std::string_view spelling) {
  std::string bytes;
  for (; !spelling.empty(); spelling.remove_prefix(character_size(spelling[0]))) {
    const char32_t character = first_character(spelling);
    const bool own_letter = character < letters.size() && letters[character] == character;
    const auto* letter = own_letter ? &letters[character] : std::ranges::find(letters, character);
    if (letter == letters.end()) {
      bytes += to_utf8(character);
    } else {
      bytes += static_cast<char>(letter - letters.begin());
    }
  }
  return bytes;
}

std::string byte_piece(unsigned char byte) { return fmt::format("<0x{:02X}>", byte); }

std::string from_piece(std::string_view spelling) {
  if (spelling.size() == 6 && spelling.starts_with("<0x")) {
    unsigned char byte = 0;
    std::from_chars(&spelling[3], &spelling[5], byte, 16);
    if (spelling == byte_piece(byte)) return {static_cast<char>(byte)};
  }
  return replace_all(spelling, space_mark, " ");
}

bool spans_words(std::string_view piece) {
  while (piece.starts_with(space_mark)) piece.remove_prefix(space_mark.size());
  return piece.find(space_mark) != std::string_view::npos;
}

}  // namespace assay
