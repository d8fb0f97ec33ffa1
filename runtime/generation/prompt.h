#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/program/program.h"
#include "assay/runtime/tokenizer/tokenizer.h"

namespace assay {

/// The ids that begin and end a text, from a program and its tokenizer. None is invented.
struct Delimiters {
  Delimiters(const Manifest& manifest, const Tokenizer& tokenizer);

  std::optional<Token> bos;            ///< The export's --metadata's, else the tokenizer's, else the model's.
  bool adds_bos = false;               ///< Whether the tokenizer starts texts with it.
  std::vector<Token> stop;             ///< The program's, then the tokenizer's others.
  std::vector<std::string> conflicts;  ///< Where the two disagree, for the user.
};

/// How to delimit a prompt.
struct Framing {
  bool first_turn = true;
  /// Exactly this many BOS are added; 0 takes the text raw. By default a first turn starts with one if the
  /// tokenizer adds it, whether or not the text spells it, and later turns get none.
  std::optional<int> bos_count;
  int eos_count = 0;
};

/// Throws InputError when the framing needs an id that neither the program nor the tokenizer names.
std::vector<Token> encode_prompt(const Tokenizer& tokenizer, const Delimiters& delimiters,
                                 std::string_view text, const Framing& framing = {});

}  // namespace assay
