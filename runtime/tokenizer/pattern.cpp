#include "assay/runtime/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "assay/runtime/error.h"
#include "assay/runtime/tokenizer/unicode.h"

namespace assay {
namespace {

struct StandIn {
  char32_t first;
  char32_t last;
  char32_t replacement;
};

constexpr auto recent_characters = std::to_array<StandIn>({
#include "assay/runtime/tokenizer/recent_characters.inc"
});

/// A character of the same size that PCRE2 classes as the reference libraries class this one, if it differs.
std::optional<char32_t> stand_in_for(char32_t character) {
  if (character == U'\u180E') return U'\u200B';  // Only PCRE2 still takes this separator for white space.
  const auto* range = std::ranges::lower_bound(recent_characters, character, {}, &StandIn::last);
  if (range == recent_characters.end() || character < range->first) return std::nullopt;
  return range->replacement;
}

/// The text with stand-ins, or "" when it needs none. Matching that leaves every offset as it was.
std::string with_stand_ins(std::string_view text) {
  std::string disguised;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (static_cast<unsigned char>(text[at]) < 0xE0) continue;
    const std::optional<char32_t> stand_in = stand_in_for(first_character(text.substr(at)));
    if (!stand_in) continue;
    if (disguised.empty()) disguised = text;
    std::ranges::copy(to_utf8(*stand_in), &disguised[at]);
  }
  return disguised;
}

/// The first construct that Oniguruma, for which these expressions are written, reads otherwise than PCRE2.
std::optional<std::string_view> foreign_construct(std::string_view expression) {
  bool in_class = false;
  bool in_repeat = false;
  for (std::size_t at = 0; at + 1 < expression.size(); ++at) {
    const std::string_view pair = expression.substr(at, 2);
    if (pair[0] == '\\') {
      if (std::string_view("wWbBhHvQ").find(pair[1]) != std::string_view::npos) return pair;
      const bool braced = expression.substr(at + 2).starts_with('{') && (pair == "\\p" || pair == "\\P");
      at = braced ? std::min(expression.find('}', at), expression.size()) : at + 1;
    } else if (in_class) {
      if (pair[0] == '[' || pair == "&&") return pair;
      in_class = pair[0] != ']';
    } else {
      if ((in_repeat && pair == "}+") || pair == "{,") return pair;
      if (expression.substr(at).starts_with("(?m")) return "(?m";
      in_class = pair[0] == '[';
      in_repeat = pair[0] == '{' || (in_repeat && pair[0] != '}');
    }
  }
  return std::nullopt;
}

std::string message_for(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

Pattern Pattern::regex(std::string_view expression) {
  if (const auto construct = foreign_construct(expression)) {
    throw InputError("\"{}\" in the pattern {:?} is not supported", *construct, expression);
  }
  return {expression, PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C};
}

Pattern Pattern::literal(std::string_view text) { return {text, PCRE2_LITERAL}; }

Pattern::Pattern(std::string_view expression, unsigned options) : literal_(options == PCRE2_LITERAL) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(
      pcre2_compile(units_of(expression), expression.size(), options | PCRE2_UTF, &error, &offset, nullptr),
      pcre2_code_free);
  if (!code_) throw InputError("the pattern {:?} is malformed: {}", expression, message_for(error));
  // Where code cannot be generated, as on iOS, this fails and PCRE2 interprets the pattern.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);

  std::uint32_t matches_nothing = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &matches_nothing);
  if (matches_nothing != 0)
    throw InputError("the pattern {:?} can match empty text, which is not supported", expression);
}

void Pattern::split(std::string_view text, const Visitor& visit) const {
  thread_local const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> result(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(result.get());
  const std::string disguised = literal_ ? "" : with_stand_ins(text);
  const PCRE2_SPTR subject = units_of(disguised.empty() ? text : disguised);

  std::size_t at = 0;
  while (at < text.size()) {
    const int status = pcre2_match(code_.get(), subject, text.size(), at, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY,
                                   result.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) return visit(text.substr(at), false);
    if (status < 0)
      throw InputError("the tokenizer's pattern cannot split this text: {}", message_for(status));
    // Visiting may match another pattern, which overwrites the bounds.
    const std::size_t begin = bounds[0];
    const std::size_t end = bounds[1];
    if (begin > at) visit(text.substr(at, begin - at), false);
    visit(text.substr(begin, end - begin), true);
    at = end;
  }
}

}  // namespace assay
