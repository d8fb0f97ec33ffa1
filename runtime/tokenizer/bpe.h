#pragma once

#include <string_view>
#include <vector>

#include "assay/runtime/tokenizer/merges.h"
#include "assay/runtime/tokenizer/vocabulary.h"

namespace assay {

/// A byte-pair-encoding model, in a form that fits every file format.
struct Bpe {
  Vocabulary vocabulary;

  /// By id. When there are ranks, two neighbours merge if together they spell a token; else `merges` decides.
  std::vector<float> ranks;
  MergeTable merges;

  bool starts_from_bytes = false;  ///< Else a word starts as its characters.
  bool whole_words = false;        ///< A word that is a token is taken as it is.
  bool byte_fallback = false;      ///< A character that is not a token becomes tokens such as "<0xF0>".
  Token unknown = no_token;        ///< For what is still missing. Without one, that is dropped.
  bool fuse_unknown = false;       ///< A run of unknowns is one token.
};

/// Encodes words in O(n log n), reusing its memory from one to the next.
class BpeEncoder {
 public:
  explicit BpeEncoder(const Bpe& model) : model_(model) {}

  /// Appends the word's tokens to `ids`.
  void encode(std::string_view word, std::vector<Token>& ids);

 private:
  /// A link in the list of the word's tokens. One that was merged into its left neighbour has no id.
  struct Symbol {
    Token id;
    int offset;  ///< In the word.
    int previous;
    int next;
  };

  /// A merge that was possible once. It still is if `left` and its neighbour still reach up to `end`.
  struct Candidate {
    Merge merge;
    int left;
    int end;

    bool operator<(const Candidate& other) const {
      return merge.rank != other.merge.rank ? merge.rank > other.merge.rank : left > other.left;
    }
  };

  void start(std::string_view word);
  bool push_bytes(std::string_view character, int offset);
  void push(Token id, int offset);
  void consider(std::string_view word, int left);

  const Bpe& model_;
  std::vector<Symbol> symbols_;  ///< Ends with a sentinel that has no id.
  std::vector<Candidate> heap_;
};

}  // namespace assay
