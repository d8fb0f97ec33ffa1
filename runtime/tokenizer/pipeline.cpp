#include "assay/runtime/tokenizer/pipeline.h"

#include <algorithm>

#include "assay/runtime/error.h"
#include "assay/runtime/tokenizer/alphabet.h"
#include "assay/runtime/tokenizer/word_cache.h"

namespace assay {
namespace {

/// One text on its way through a pipeline.
class Encoding {
 public:
  explicit Encoding(const Pipeline& pipeline) : pipeline_(pipeline), encoder_(pipeline.model) {}

  std::vector<Token> run(std::string_view text) {
    const auto add_marker = [this](Token id) { output_.add_token(id); };
    const auto add_stretch = [&](std::string_view stretch) {
      const std::string normalized = pipeline_.normalize(stretch);
      const auto add_part = [&](std::string_view part) {
        split(part, 0, stretch.data() == text.data() && part.data() == normalized.data());
      };
      pipeline_.normalized_markers.split(normalized, add_part, add_marker);
    };
    pipeline_.markers.split(text, add_stretch, add_marker);
    return output_.take_ids();
  }

 private:
  /// Takes a part through the splitters from `step` on.
  void split(std::string_view part, std::size_t step, bool first) {
    if (step == pipeline_.splitters.size()) return add_word(part);
    const Splitter& splitter = pipeline_.splitters[step];
    std::string rewritten;
    if (splitter.rewrite) part = rewritten = splitter.rewrite(part, first);
    if (!splitter.pattern) return split(part, step + 1, first);

    splitter.pattern->split(part, [&](std::string_view smaller, bool matched) {
      if (!(matched ? splitter.keeps_matches : splitter.keeps_gaps)) return;
      split(smaller, step + 1, first && smaller.data() == part.data());
    });
  }

  void add_word(std::string_view word) {
    output_.add_word(word, [&](std::vector<Token>& ids) {
      if (pipeline_.spelling == Spelling::byte_alphabet) return encoder_.encode(to_byte_alphabet(word), ids);
      encoder_.encode(word, ids);
    });
  }

  const Pipeline& pipeline_;
  BpeEncoder encoder_;
  WordCache output_;
};

class PipelineTokenizer : public Tokenizer {
 public:
  explicit PipelineTokenizer(Pipeline pipeline) : pipeline_(std::move(pipeline)) {}

  std::string piece(Token token) const override {
    const auto marker = pipeline_.marker_pieces.find(token);
    if (marker != pipeline_.marker_pieces.end()) return marker->second;
    const std::string_view spelling = pipeline_.model.vocabulary[token];
    if (pipeline_.spelling == Spelling::byte_alphabet) return from_byte_alphabet(spelling);
    return pipeline_.spelling == Spelling::pieces ? from_piece(spelling) : std::string(spelling);
  }

  int size() const override {
    const auto& markers = pipeline_.marker_pieces;
    return std::max(pipeline_.model.vocabulary.size(), markers.empty() ? 0 : markers.rbegin()->first + 1);
  }

  bool adds_leading_space() const override { return pipeline_.adds_leading_space; }
  std::optional<Token> bos() const override { return pipeline_.bos; }
  std::vector<Token> eos() const override { return pipeline_.eos; }

 private:
  std::vector<Token> encode_valid(std::string_view text) const override {
    return Encoding(pipeline_).run(text);
  }

  Pipeline pipeline_;
};

/// Llama 2's kind of model takes a whole text as one word. Where no token can join two words, cutting the
/// text at its space marks gives the same ids, and lets repeated words be copied.
bool may_split_at_space_marks(const Pipeline& pipeline) {
  const Bpe& model = pipeline.model;
  if (pipeline.spelling != Spelling::pieces || model.whole_words) return false;
  // A character that is dropped would let the space marks around it meet.
  if (model.unknown == no_token || model.vocabulary.find(space_mark) == no_token) return false;
  for (Token id = 0; id < model.vocabulary.size(); ++id) {
    if (spans_words(model.vocabulary[id])) return false;
  }
  return true;
}

}  // namespace

std::string Pipeline::normalize(std::string_view text) const {
  std::string normalized(text);
  for (const Normalizer& normalizer : normalizers) normalized = normalizer(normalized);
  return normalized;
}

void Pipeline::add_special(std::string_view text, Token id) {
  markers.add(text, {id});
  marker_pieces[id] = "";
}

std::unique_ptr<Tokenizer> make_tokenizer(Pipeline pipeline) {
  if (pipeline.model.vocabulary.count() == 0) throw InputError("the vocabulary is empty");
  if (may_split_at_space_marks(pipeline)) {
    pipeline.splitters.push_back({.pattern = Pattern::regex(fmt::format("{0}++[^{0}]*", space_mark))});
  }
  return std::make_unique<PipelineTokenizer>(std::move(pipeline));
}

}  // namespace assay
