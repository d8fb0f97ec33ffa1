#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cstring>

#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/stack/commands.h"
#include "assay/harness/cli/stack/output.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/tokenizer/text_stream.h"

namespace assay {
namespace {

struct TokenizeFlags {
  ProgramFlags program;
  bool decode = false;
  bool json = false;
};

std::unique_ptr<Tokenizer> chosen_tokenizer(const ProgramFlags& flags) {
  if (!flags.tokenizer.empty()) return Tokenizer::load(flags.tokenizer);
  if (flags.path.empty())
    throw InputError("name a tokenizer with --tokenizer_path, or a program with --model_path");
  return flags.load_tokenizer(Program(flags.path));
}

/// Byte for byte: a byte-order mark and carriage returns have ids too.
std::string read_standard_input() {
  std::string text;
  std::vector<char> buffer(1 << 16);
  while (const std::size_t count = std::fread(buffer.data(), 1, buffer.size(), stdin)) {
    text.append(buffer.data(), count);
    if (text.size() > default_file_limit) {
      throw InputError("standard input: longer than the limit of {} bytes", default_file_limit);
    }
  }
  if (std::ferror(stdin) != 0) throw InputError("standard input: {}", std::strerror(errno));
  return text;
}

void print_text(const Tokenizer& tokenizer, std::span<const Token> ids, bool json) {
  for (const Token id : ids) {
    if (id >= tokenizer.size()) throw InputError("id {} is outside the tokenizer's {}", id, tokenizer.size());
  }
  const std::string text = decode(tokenizer, ids);
  if (json) return print_json({{"text", text}});
  fmt::print("{}", text);
}

void print_ids(const std::vector<Token>& ids, bool json) {
  if (json) return print_json({{"ids", ids}});
  fmt::print("{}\n", fmt::join(ids, " "));
}

Exit run(const TokenizeFlags& flags) {
  const std::unique_ptr<Tokenizer> tokenizer = chosen_tokenizer(flags.program);
  const std::string input = read_standard_input();
  if (flags.decode) {
    print_text(*tokenizer, parse_ids(input, "standard input"), flags.json);
  } else {
    print_ids(tokenizer->encode(input), flags.json);
  }
  return Exit::success;
}

}  // namespace

Command tokenize_command() {
  const auto flags = std::make_shared<TokenizeFlags>();
  return {"tokenize",
          "Print the token ids of standard input, adding no BOS",
          "printf 'Once upon a time' | assay tokenize --tokenizer_path tokenizer.json",
          {{"--tokenizer_path", &flags->program.tokenizer, "A tokenizer's file, or a model's folder"},
           {"-m,--model_path", &flags->program.path, "Or a program that carries a tokenizer"},
           {"--decode", &flags->decode, "Read ids, and print their text"},
           json_option(flags->json)},
          [flags] { return run(*flags); }};
}

}  // namespace assay
