#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "assay/runtime/tokenizer/bpe.h"
#include "assay/runtime/tokenizer/markers.h"
#include "assay/runtime/tokenizer/pattern.h"
#include "assay/runtime/tokenizer/tokenizer.h"

namespace assay {

using Normalizer = std::function<std::string(std::string_view text)>;

/// One step of cutting text into words: it rewrites each part so far, splits it, or both.
struct Splitter {
  /// `first` says that the part starts the whole text.
  std::function<std::string(std::string_view part, bool first)> rewrite;
  std::optional<Pattern> pattern;
  bool keeps_matches = true;
  bool keeps_gaps = true;
};

/// How the vocabulary spells bytes; see alphabet.h.
enum class Spelling : std::uint8_t { raw, byte_alphabet, pieces };

/// The steps from text to ids, in order. A file format's reader fills in those that it has.
struct Pipeline {
  Markers markers;
  std::vector<Normalizer> normalizers;
  Markers normalized_markers;
  std::vector<Splitter> splitters;
  Spelling spelling = Spelling::raw;
  Bpe model;

  std::map<Token, std::string> marker_pieces;  ///< What each marker decodes to: nothing, if it is special.
  bool adds_leading_space = false;
  std::optional<Token> bos;
  std::vector<Token> eos;

  std::string normalize(std::string_view text) const;
  void add_special(std::string_view text, Token id);
};

std::unique_ptr<Tokenizer> make_tokenizer(Pipeline pipeline);

}  // namespace assay
