#include "assay/runtime/tokenizer/unicode.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/uniset.h>
#include <unicode/utf8.h>

#include <array>
#include <stdexcept>

namespace assay {
namespace {

/// Moves `at` past a character, or past an ill-formed sequence, for which the result is negative.
UChar32 next_character(std::string_view bytes, std::size_t& at) {
  const char* data = bytes.data();
  UChar32 character = 0;
  U8_NEXT(data, at, bytes.size(), character);  // NOLINT(bugprone-inc-dec-in-conditions)
  return character;
}

bool is_trail(char byte) { return U8_IS_TRAIL(byte); }

void check(UErrorCode status) {
  if (U_FAILURE(status)) throw std::runtime_error(std::string("ICU failed: ") + u_errorName(status));
}

const icu::Normalizer2& normalizer_for(NormalForm form) {
  const bool compatible = form == NormalForm::nfkc || form == NormalForm::nfkd;
  const bool composed = form == NormalForm::nfc || form == NormalForm::nfkc;
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = icu::Normalizer2::getInstance(
      nullptr, compatible ? "nfkc" : "nfc", composed ? UNORM2_COMPOSE : UNORM2_DECOMPOSE, status);
  check(status);
  return *normalizer;
}

icu::UnicodeSet characters_of_unicode_9() {
  UErrorCode status = U_ZERO_ERROR;
  icu::UnicodeSet characters(u"[:age=9.0:]", status);
  check(status);
  characters.freeze();
  return characters;
}

}  // namespace

std::size_t valid_utf8_prefix(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size();) {
    const std::size_t start = at;
    if (next_character(bytes, at) < 0) return start;
  }
  return bytes.size();
}

std::size_t unfinished_utf8_suffix(std::string_view bytes) {
  for (std::size_t size = 1; size < U8_MAX_LENGTH && size <= bytes.size(); ++size) {
    const std::string_view suffix = bytes.substr(bytes.size() - size);
    if (!U8_IS_LEAD(suffix[0])) continue;
    std::size_t end = 0;
    return next_character(suffix, end) < 0 && end == size ? size : 0;
  }
  return 0;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  for (std::size_t at = 0; at < bytes.size();) {
    const UChar32 character = next_character(bytes, at);
    text += to_utf8(character < 0 ? U'\uFFFD' : character);
  }
  return text;
}

char32_t first_character(std::string_view text) {
  std::size_t at = 0;
  return next_character(text, at);
}

std::string to_utf8(char32_t character) {
  std::array<char, U8_MAX_LENGTH> bytes{};
  std::size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, character);
  return {bytes.data(), size};
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && u_isUWhiteSpace(first_character(text))) text.remove_prefix(character_size(text[0]));
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty()) {
    std::size_t last = text.size() - 1;
    while (is_trail(text[last])) --last;
    if (!u_isUWhiteSpace(first_character(text.substr(last)))) break;
    text = text.substr(0, last);
  }
  return text;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  replaced.append(text);
  return replaced;
}

std::string normalize(std::string_view text, NormalForm form) {
  const icu::Normalizer2& normalizer = normalizer_for(form);
  const icu::StringPiece input(text);
  UErrorCode status = U_ZERO_ERROR;
  if (normalizer.isNormalizedUTF8(input, status)) return std::string(text);

  static const icu::UnicodeSet known = characters_of_unicode_9();
  std::string normalized;
  icu::StringByteSink<std::string> sink(&normalized);
  icu::FilteredNormalizer2(normalizer, known).normalizeUTF8(0, input, sink, nullptr, status);
  check(status);
  return normalized;
}

}  // namespace assay
