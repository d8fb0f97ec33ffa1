#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "assay/runtime/progress.h"

// The files and tasks that `export` calibrates on and `eval` scores. Errors name the file and the line.
namespace assay {

struct Document {
  std::string text;
  std::string original;  ///< Where a task rewrites its text, what it was before; else empty.
};

/// A file named *.jsonl, *.ndjson or *.json has a document on each line: a string, or an object with a
/// "text". Any other is one document of plain text. Documents without text are left out.
std::vector<Document> read_documents(const std::filesystem::path& path);

/// The documents of one of lm-eval's tasks, of which there is only "wikitext". They come from `file` if there
/// is one, and else from that split of the data set. `file_flag` is how the user can give the file.
std::vector<Document> read_task(const std::string& task, const std::optional<std::string>& file,
                                std::string_view split, std::string_view file_flag, const Progress& progress);

struct ChoiceQuestion {
  std::string origin;  ///< Its file and line.
  std::string text;
  std::vector<std::string> choices;
  std::size_t answer = 0;
};

/// JSON Lines of {"question": TEXT, "choices": [TEXT, ...], "answer": INDEX}.
std::vector<ChoiceQuestion> read_questions(const std::filesystem::path& path);

}  // namespace assay
