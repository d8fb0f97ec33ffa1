#include "assay/harness/cli/stack/arguments.h"

#include <charconv>
#include <sstream>

#include "assay/backends/backends.h"
#include "assay/backends/coreml/package_folder.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"

namespace assay {

Option ProgramFlags::path_option() { return {"-m,--model_path", &path, "The exported program", true}; }

Option ProgramFlags::tokenizer_option() {
  return {"--tokenizer_path", &tokenizer, "A tokenizer's file or folder, if the program carries none"};
}

Option ProgramFlags::threads_option() {
  return {"-t,--cpu_threads,--threads", &threads, "By default, one for each fast core"};
}

Session ProgramFlags::open() const {
  if (PackageFolder::is_at(path)) {
    throw InputError(
        "{}: only Core ML runs a package; to run its weights here, export again with a name that ends in "
        ".assay",
        path);
  }
  return open_session(path, checked_threads(threads));
}

std::unique_ptr<Tokenizer> ProgramFlags::load_tokenizer(const Program& program) const {
  if (tokenizer.empty() && program.tokenizer().empty()) {
    throw InputError("{} carries no tokenizer; name one with --tokenizer_path", path);
  }
  auto loaded = tokenizer.empty() ? Tokenizer::parse(program.tokenizer(), path + "'s tokenizer")
                                  : Tokenizer::load(tokenizer);

  // Embedding tables are padded, and markers are added without a row, but by a few hundred ids at most.
  constexpr int usual_difference = 512;
  const int vocabulary = program.graph().vocabulary();
  if (std::abs(loaded->size() - vocabulary) > usual_difference) {
    note(fmt::format("the tokenizer has {} ids and the program {}; it may be another model's", loaded->size(),
                     vocabulary));
  }
  return loaded;
}

Option json_option(bool& json) { return {"--json", &json, "Print the result as JSON"}; }

void require_between(std::string_view flag, int value, int lowest, int highest) {
  if (value < lowest) throw InputError("{} must be at least {}, not {}", flag, lowest, value);
  if (value > highest) throw InputError("{} must be at most {}, not {}", flag, highest, value);
}

int checked_threads(int threads) {
  require_between("--threads", threads, -1, 1024);
  return std::max(threads, 0);
}

void require_context(const Session& session, std::size_t tokens, std::string_view what) {
  if (tokens <= static_cast<std::size_t>(session.context())) return;
  throw InputError(
      "{}: {} tokens do not fit the program's context of {}; use fewer, or export with a larger "
      "--max_context_length",
      what, tokens, session.context());
}

void protect_inputs(const std::filesystem::path& output, const std::vector<std::filesystem::path>& inputs) {
  for (const std::filesystem::path& input : inputs) {
    std::error_code missing;
    if (std::filesystem::equivalent(output, input, missing)) {
      throw InputError("writing {} would replace the input {}; choose another name", output.string(),
                       input.string());
    }
  }
}

std::vector<Token> parse_ids(std::string_view text, std::string_view origin) {
  std::vector<Token> ids;
  std::istringstream words{std::string(text)};
  for (std::string word; words >> word;) {
    const char* end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data(), end, ids.emplace_back());
    if (error != std::errc{} || stop != end || ids.back() < 0) {
      throw InputError("{}: word {}, \"{:.40}\", is not a token id; separate ids with white space", origin,
                       ids.size(), printable(word));
    }
  }
  return ids;
}

void note(std::string_view message) { fmt::print(stderr, "note: {}\n", printable(message)); }

}  // namespace assay
