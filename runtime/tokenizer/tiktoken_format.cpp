// Llama 3's tokenizer.model: a line for each token, with its bytes in base64 and its rank, which is its id.
// The file holds neither the split pattern nor the special tokens; Meta's code does, and so does this.

#include <algorithm>
#include <array>

#include "assay/runtime/error.h"
#include "assay/runtime/tokenizer/formats.h"
#include "assay/runtime/tokenizer/pipeline.h"

namespace assay {
namespace {

constexpr std::string_view llama3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|)"
    R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr int llama3_ranks = 128000;
constexpr int llama3_specials = 256;

/// The first special tokens. The rest are reserved, numbered on from 2.
constexpr std::array named_specials{"begin_of_text",
                                    "end_of_text",
                                    "reserved_special_token_0",
                                    "reserved_special_token_1",
                                    "finetune_right_pad_id",
                                    "step_id",
                                    "start_header_id",
                                    "end_header_id",
                                    "eom_id",
                                    "eot_id",
                                    "python_tag",
                                    "image"};

/// The value of each base64 digit, and -1 for other characters.
constexpr std::array<int, 256> digit_values = [] {
  std::array<int, 256> values{};
  values.fill(-1);
  int value = 0;
  for (const unsigned char digit :
       std::string_view("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")) {
    values[digit] = value++;
  }
  return values;
}();

/// Empty when the text is not base64.
std::string from_base64(std::string_view text) {
  std::string bytes;
  unsigned buffer = 0;
  int bits = 0;
  for (const unsigned char digit : text.substr(0, text.find('='))) {
    if (digit_values[digit] < 0) return "";
    buffer = buffer << 6 | digit_values[digit];
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    bytes += static_cast<char>(buffer >> bits);
  }
  return bytes;
}

Bpe read_ranks(std::string_view text) {
  Bpe model{.starts_from_bytes = true, .whole_words = true};
  model.vocabulary.reserve(std::min<std::size_t>(std::ranges::count(text, '\n'), llama3_ranks));
  for (int rank = 0; !text.empty(); ++rank) {
    if (rank == llama3_ranks) {
      throw InputError(
          "more than Llama 3's {} tokens, so its split pattern is unknown; use the model's tokenizer.json",
          rank);
    }
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    const std::string token = from_base64(line.substr(0, line.find(' ')));
    if (token.empty() || line.substr(line.find(' ') + 1) != std::to_string(rank)) {
      throw InputError("damaged tiktoken file: expected a token in base64 with rank {}", rank);
    }
    model.vocabulary.add(token, rank);
    model.ranks.push_back(static_cast<float>(rank));
    text.remove_prefix(std::min(text.find_first_not_of("\r\n", line.size()), text.size()));
  }
  for (int byte = 0; byte < 256; ++byte) {
    if (model.vocabulary.find(std::string(1, static_cast<char>(byte))) == no_token) {
      throw InputError("damaged tiktoken file: there is no token for the byte {}", byte);
    }
  }
  return model;
}

}  // namespace

std::unique_ptr<Tokenizer> parse_tiktoken(std::string_view bytes) {
  Pipeline pipeline{.splitters = {{.pattern = Pattern::regex(llama3_pattern), .keeps_gaps = false}},
                    .model = read_ranks(bytes)};
  for (int index = 0; index < llama3_specials; ++index) {
    const std::string name =
        index < std::ssize(named_specials)
            ? named_specials[index]
            : fmt::format("reserved_special_token_{}", index - named_specials.size() + 2);
    const Token id = pipeline.model.vocabulary.size() + index;
    pipeline.add_special("<|" + name + "|>", id);
    if (name == "begin_of_text") pipeline.bos = id;
    if (name == "end_of_text" || name == "eom_id" || name == "eot_id") pipeline.eos.push_back(id);
  }
  return make_tokenizer(std::move(pipeline));
}

}  // namespace assay
