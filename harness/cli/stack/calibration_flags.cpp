#include "assay/harness/cli/stack/calibration_flags.h"

#include <fmt/format.h>

#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/stack/documents.h"
#include "assay/harness/installation.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

std::vector<Document> read_data(const CalibrationFlags& flags, const Progress& progress) {
  if (!flags.has_data()) {
    note("calibrating on Assay's bundled text; --calibration_file takes your own");
    return read_documents(data_folder() / "bundled" / "calibration.txt");
  }
  std::vector<Document> documents;
  if (flags.task) {
    // Not the test split, so that WikiText's perplexity stays a fair measure of the result.
    documents = read_task(*flags.task, flags.file, "train", "--calibration_file", progress);
  } else if (flags.file) {
    documents = read_documents(*flags.file);
  }
  if (flags.documents && *flags.documents < std::ssize(documents)) documents.resize(*flags.documents);
  if (flags.text) documents.insert(documents.begin(), {*flags.text});
  return documents;
}

/// Has no folder in it, since programs are passed around.
std::string name_of_data(const CalibrationFlags& flags) {
  std::vector<std::string> parts;
  if (flags.text) parts.emplace_back("--calibration_data");
  if (flags.file) parts.push_back(std::filesystem::path(*flags.file).filename());
  if (flags.task && !flags.file) parts.push_back(*flags.task);
  return parts.empty() ? "bundled" : fmt::to_string(fmt::join(parts, ","));
}

/// The first `most` tokens. A BOS parts the documents, or an empty line where the tokenizer adds none.
std::vector<Token> encode_documents(const std::vector<Document>& documents, const Tokenizer& tokenizer,
                                    std::size_t most) {
  std::vector<Token> tokens;
  for (const Document& document : documents) {
    const std::optional<Token> bos = tokenizer.bos();
    const std::vector<Token> ids =
        tokenizer.encode(tokens.empty() || bos ? document.text : "\n\n" + document.text);
    if (bos && !tokens.empty() && !ids.empty() && ids[0] != *bos) tokens.push_back(*bos);
    tokens.insert(tokens.end(), ids.begin(), ids.end());
    if (tokens.size() <= most) continue;
    note(fmt::format("calibrating on the first {} of the text's tokens; --calibration_tokens takes more",
                     most));
    tokens.resize(most);
    break;
  }
  return tokens;
}

}  // namespace

std::vector<Option> CalibrationFlags::options() {
  return {
      {"--calibration_file", &file, "Text to calibrate on; in a .jsonl file, each record's \"text\""},
      {"--calibration_data", &text, "The same, given in place"},
      {"--calibration_tasks", &task, "wikitext: its training split, downloaded or from --calibration_file"},
      {"--calibration_limit", &documents, "The most articles or records to use"},
      {"--calibration_tokens", &tokens, "The most tokens to use"},
      {"--calibration_seq_length", &sequence_length, "The length of the sequences that they are cut into"},
  };
}

Calibration CalibrationFlags::run(const Checkpoint& checkpoint, const Tokenizer& tokenizer,
                                  const ExportOptions& options) const {
  require_between("--calibration_limit", documents.value_or(1), 1);
  require_between("--calibration_tokens", tokens, min_calibration_tokens);
  require_between("--calibration_seq_length", sequence_length, 2);
  const std::vector<Token> ids = encode_documents(read_data(*this, options.progress), tokenizer, tokens);
  if (ids.size() < min_calibration_tokens) {
    throw InputError("{}: {} tokens are too few to calibrate on; give at least {}, and thousands if you can",
                     name_of_data(*this), ids.size(), min_calibration_tokens);
  }
  Calibration calibration = calibrate(checkpoint, ids,
                                      {.sequence_length = sequence_length,
                                       .bos = tokenizer.bos(),
                                       .threads = options.threads,
                                       .progress = options.progress,
                                       .observed_tokens = tokens_worth_observing(options.recipe)});
  calibration.source = name_of_data(*this);
  return calibration;
}

}  // namespace assay
