// A SentencePiece model, run by its own library, which knows every normalizer and kind of model.

#include <sentencepiece_processor.h>

#include "assay/runtime/error.h"
#include "assay/runtime/tokenizer/alphabet.h"
#include "assay/runtime/tokenizer/formats.h"
#include "assay/runtime/tokenizer/markers.h"
#include "assay/runtime/tokenizer/word_cache.h"

namespace assay {
namespace {

bool is_printing_ascii(char byte) { return byte > ' ' && byte <= '~'; }

/// The first single space between two printing ASCII characters, which no normalizer treats specially.
std::size_t first_plain_space(std::string_view text) {
  for (std::size_t at = 1; at + 1 < text.size(); ++at) {
    if (text[at] == ' ' && is_printing_ascii(text[at - 1]) && is_printing_ascii(text[at + 1])) return at;
  }
  return std::string_view::npos;
}

/// The library reports most damage by a status, and its trie reports the rest by throwing.
std::optional<std::string> fault_in_loading(sentencepiece::SentencePieceProcessor& model,
                                            std::string_view bytes) {
  try {
    const auto status = model.LoadFromSerializedProto(bytes);
    return status.ok() ? std::nullopt : std::optional<std::string>(status.message());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  }
}

class SentencePiece : public Tokenizer {
 public:
  explicit SentencePiece(std::string_view bytes) {
    if (const std::optional<std::string> fault = fault_in_loading(model_, bytes))
      throw InputError("damaged SentencePiece model: {}", *fault);

    const std::vector<std::string> probe = model_.EncodeAsPieces("a");
    adds_leading_space_ = !probe.empty() && probe[0].starts_with(space_mark);
    // A unigram model, the only kind with rival encodings, sums scores over the whole text.
    std::vector<std::vector<int>> rivals;
    const bool unigram = model_.NBestEncode("a", 2, &rivals).ok();
    splits_into_words_ = !unigram && adds_leading_space_ && !model_.IsUnknown(model_.PieceToId(space_mark));
    for (Token id = 0; id < model_.GetPieceSize(); ++id) {
      if (model_.IsControl(id)) markers_.add(model_.IdToPiece(id), {id});
      if (spans_words(model_.IdToPiece(id))) splits_into_words_ = false;
    }
  }

  std::string piece(Token token) const override {
    if (token < 0 || token >= size() || model_.IsControl(token)) return "";
    return from_piece(model_.IdToPiece(token));
  }

  bool adds_leading_space() const override { return adds_leading_space_; }
  int size() const override { return model_.GetPieceSize(); }
  std::optional<Token> bos() const override {
    return model_.bos_id() < 0 ? std::nullopt : std::optional(model_.bos_id());
  }
  std::vector<Token> eos() const override {
    return model_.eos_id() < 0 ? std::vector<Token>() : std::vector{model_.eos_id()};
  }

 private:
  std::vector<Token> encode_valid(std::string_view text) const override {
    WordCache output;
    markers_.split(
        text, [&](std::string_view stretch) { add_words(stretch, output); },
        [&](Token id) { output.add_token(id); });
    return output.take_ids();
  }

  /// The library is several times faster on words than on a whole text, and repeated words cost nothing. The
  /// space that is cut out comes back as the leading space of the next word.
  void add_words(std::string_view text, WordCache& output) const {
    while (true) {
      const std::size_t space = splits_into_words_ ? first_plain_space(text) : std::string_view::npos;
      const std::string_view word = text.substr(0, space);
      output.add_word(word, [&](std::vector<Token>& ids) {
        std::vector<int> pieces;
        const auto status = model_.Encode(word, &pieces);
        if (!status.ok()) throw InputError("SentencePiece cannot encode this text: {}", status.message());
        ids.insert(ids.end(), pieces.begin(), pieces.end());
      });
      if (space == std::string_view::npos) return;
      text.remove_prefix(space + 1);
    }
  }

  sentencepiece::SentencePieceProcessor model_;
  Markers markers_;
  bool adds_leading_space_ = false;
  bool splits_into_words_ = false;  ///< Whether words encoded one by one give the ids of the whole text.
};

}  // namespace

std::unique_ptr<Tokenizer> parse_sentencepiece(std::string_view bytes) {
  return std::make_unique<SentencePiece>(bytes);
}

}  // namespace assay
