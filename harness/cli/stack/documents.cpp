#include "assay/harness/cli/stack/documents.h"

#include <nlohmann/json.hpp>
#include <strings.h>

#include <algorithm>
#include <array>
#include <functional>
#include <sstream>

#include "assay/harness/models/wikitext.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/tokenizer/unicode.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

using nlohmann::json;

constexpr int deepest_record = 64;

bool is_blank(std::string_view text) { return without_leading_space(text).empty(); }

bool is_json_lines(const fs::path& path) {
  return std::ranges::any_of(std::array{".jsonl", ".ndjson", ".json"}, [&](const char* ending) {
    return strcasecmp(path.extension().c_str(), ending) == 0;
  });
}

void for_each_record(const fs::path& path,
                     const std::function<void(const json& record, const std::string& origin)>& visit) {
  std::istringstream lines(read_text(path));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    const std::string origin = fmt::format("{}: line {}", path.string(), ++number);
    if (is_blank(line)) continue;
    const auto limit_depth = [&](int depth, json::parse_event_t, json&) {
      if (depth > deepest_record) throw InputError("{} nests more than {} deep", origin, deepest_record);
      return true;
    };
    const json record = json::parse(line, limit_depth, false);
    if (record.is_discarded())
      throw InputError("{} is not JSON; each line must hold one whole record", origin);
    visit(record, origin);
  }
}

/// Null when there is none such, or the record is no object.
json field_of(const json& record, const char* key) { return record.contains(key) ? record[key] : json(); }

ChoiceQuestion question_of(const json& record, const std::string& origin) {
  const json text = field_of(record, "question");
  const json choices = field_of(record, "choices");
  const json answer = field_of(record, "answer");
  const auto is_text = [](const json& value) {
    return value.is_string() && !value.get<std::string>().empty();
  };
  if (!text.is_string()) throw InputError("{} needs a \"question\" that is a string", origin);
  if (!choices.is_array() || choices.size() < 2 || !std::all_of(choices.begin(), choices.end(), is_text))
    throw InputError("{} needs \"choices\": a list of two or more strings, none of them empty", origin);
  if (!answer.is_number_unsigned() || answer.get<std::size_t>() >= choices.size())
    throw InputError("{} needs an \"answer\": a choice's index, from 0 to {}", origin, choices.size() - 1);
  return {origin, text.get<std::string>(), choices.get<std::vector<std::string>>(),
          answer.get<std::size_t>()};
}

}  // namespace

std::vector<Document> read_documents(const fs::path& path) {
  std::vector<Document> documents;
  if (is_json_lines(path)) {
    for_each_record(path, [&](const json& record, const std::string& origin) {
      const json text = record.is_string() ? record : field_of(record, "text");
      if (!text.is_string()) throw InputError("{} is neither a string nor an object with a \"text\"", origin);
      documents.push_back({text.get<std::string>()});
    });
  } else {
    documents.push_back({read_text(path)});
  }
  std::erase_if(documents, [](const Document& document) { return is_blank(document.text); });
  if (documents.empty()) throw InputError("{}: there is no text in it", path.string());
  return documents;
}

std::vector<Document> read_task(const std::string& task, const std::optional<std::string>& file,
                                std::string_view split, std::string_view file_flag,
                                const Progress& progress) {
  if (task != "wikitext")
    throw InputError("the only task is wikitext, not '{}'; other text can be given as a file", task);
  std::string text;
  try {
    text = file ? read_text(*file) : fetch_wikitext(Hub::from_environment(), split, progress);
  } catch (const InputError& error) {
    if (file) throw;
    throw InputError("{}; {} takes your own copy of wiki.{}.raw", error.what(), file_flag, split);
  }
  std::vector<Document> documents;
  for (const std::string& article : wikitext_articles(text))
    documents.push_back({detokenize_wikitext(article), article});
  if (documents.empty()) throw InputError("{}: there is no text in it", file.value_or(task));
  return documents;
}

std::vector<ChoiceQuestion> read_questions(const fs::path& path) {
  std::vector<ChoiceQuestion> questions;
  for_each_record(path, [&](const json& record, const std::string& origin) {
    questions.push_back(question_of(record, origin));
  });
  if (questions.empty()) throw InputError("{}: there are no questions in it", path.string());
  return questions;
}

}  // namespace assay
