#pragma once

#include <string>
#include <string_view>

namespace assay {

// The two ways in which vocabularies spell their tokens' bytes.

/// GPT-2's byte-level alphabet has a printable character for each byte, such as "Ġ" for a space.
std::string to_byte_alphabet(std::string_view bytes);

/// Characters from outside the alphabet stand for themselves.
std::string from_byte_alphabet(std::string_view spelling);

/// SentencePiece writes this for a space, and has tokens such as "<0x0A>" for single bytes.
constexpr std::string_view space_mark = "\u2581";

std::string byte_piece(unsigned char byte);
std::string from_piece(std::string_view spelling);

/// Whether a token could join two words, because it has a space mark after something else.
bool spans_words(std::string_view piece);

}  // namespace assay
