// tokenizer.bin: a SentencePiece BPE model, flattened. After a header, each token has a float score, a length
// and its text, with spaces for space marks. llama2.c's header is the longest token's length. ExecuTorch's is
// the number of tokens, BOS, EOS and that length.

#include <cmath>

#include "assay/runtime/error.h"
#include "assay/runtime/tokenizer/alphabet.h"
#include "assay/runtime/tokenizer/formats.h"
#include "assay/runtime/tokenizer/pipeline.h"
#include "assay/runtime/tokenizer/unicode.h"

namespace assay {
namespace {

std::string_view take(std::string_view& bytes, std::size_t size) {
  if (size > bytes.size()) throw InputError("damaged tokenizer.bin: it is cut short");
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

template <class T>
T take(std::string_view& bytes) {
  T value;
  take(bytes, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

struct Header {
  std::uint32_t tokens = 0;  ///< 0 when the file does not say.
  std::uint32_t bos = 1;
  std::uint32_t eos = 2;
  std::uint32_t longest = 0;
};

Header take_header(std::string_view& bytes) {
  std::string_view after = bytes;
  const auto header = take<Header>(after);
  // Where ExecuTorch has the longest length, llama2.c's first token has its text, which reads as a huge
  // number.
  if (header.longest > 0xFFFF) return {.longest = take<std::uint32_t>(bytes)};
  bytes = after;
  return header;
}

Bpe take_tokens(std::string_view& bytes, const Header& header) {
  Bpe model{.byte_fallback = true, .unknown = 0, .fuse_unknown = true};
  for (Token id = 0; !bytes.empty(); ++id) {
    const auto score = take<float>(bytes);
    const std::string_view text = take(bytes, take<std::uint32_t>(bytes));
    if (std::isnan(score) || text.size() > header.longest)
      throw InputError("damaged tokenizer.bin at token {}", id);
    model.vocabulary.add(replace_all(text, " ", space_mark), id);
    model.ranks.push_back(-score);
  }
  if (header.tokens != 0 && header.tokens != model.ranks.size()) {
    throw InputError("damaged tokenizer.bin: expected {} tokens, found {}", header.tokens,
                     model.ranks.size());
  }
  return model;
}

/// Makes a token special. llama2.c writes line breaks around those.
Token mark_special(Pipeline& pipeline, std::uint32_t id) {
  if (id >= pipeline.model.ranks.size()) throw InputError("damaged tokenizer.bin: there is no token {}", id);
  const auto token = static_cast<Token>(id);
  pipeline.add_special(replace_all(pipeline.model.vocabulary[token], "\n", ""), token);
  return token;
}

}  // namespace

std::unique_ptr<Tokenizer> parse_llama2c(std::string_view bytes) {
  const Header header = take_header(bytes);
  Pipeline pipeline{
      .spelling = Spelling::pieces, .model = take_tokens(bytes, header), .adds_leading_space = true};
  pipeline.normalizers.emplace_back(
      [](std::string_view text) { return std::string(space_mark) + replace_all(text, " ", space_mark); });
  pipeline.bos = mark_special(pipeline, header.bos);
  pipeline.eos = {mark_special(pipeline, header.eos)};
  return make_tokenizer(std::move(pipeline));
}

}  // namespace assay
