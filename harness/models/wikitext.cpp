#include "assay/harness/models/wikitext.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "assay/exporters/checkpoint/zip_archive.h"
#include "assay/harness/models/download.h"
#include "assay/harness/models/model_cache.h"
#include "assay/runtime/error.h"
#include "assay/runtime/tokenizer/unicode.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

// The data set's own repository has only Parquet files. This is the archive that llama.cpp's scripts fetch.
constexpr std::string_view repository = "datasets/ggml-org/ci";
constexpr std::string_view archive = "wikitext-2-raw-v1.zip";
constexpr std::size_t largest_split = 64 << 20;

std::string read_split(const fs::path& file, std::string_view split) {
  return ZipArchive(file).read(fmt::format("wikitext-2-raw/wiki.{}.raw", split), largest_split);
}

void download_archive(const Hub& hub, const fs::path& file, const Progress& progress) {
  if (hub.offline)
    throw InputError("WikiText is not in the cache, and HF_HUB_OFFLINE forbids downloading it");
  const DownloadReply reply =
      download({.url = fmt::format("{}/{}/resolve/main/{}", hub.endpoint, repository, archive),
                .token = hub.token,
                .file = file,
                .label = std::string(archive),
                .progress = progress,
                .first_pause = hub.first_pause});
  if (!reply.ok()) throw InputError("Hugging Face answered {} for {}/{}", reply.status, repository, archive);
}

std::string_view trimmed(std::string_view text) {
  return without_trailing_space(without_leading_space(text));
}

/// "= Title =", where a section has "= = Title = =".
bool is_title(std::string_view line) {
  const std::string joined = replace_all(replace_all(line, "= = =", "==="), "= =", "==");
  return trimmed(joined).starts_with("= ") && trimmed(joined).ends_with(" =");
}

void replace_each(std::string& text,
                  std::initializer_list<std::pair<std::string_view, std::string_view>> replacements) {
  for (const auto& [from, to] : replacements) text = replace_all(text, from, to);
}

std::string trim_between(std::string_view text, char opening, char closing) {
  std::string result;
  for (std::size_t open = 0; (open = text.find(opening)) != std::string_view::npos;) {
    const std::size_t close = text.find(closing, open + 1);
    if (close == std::string_view::npos) break;
    result.append(text.substr(0, open + 1)).append(trimmed(text.substr(open + 1, close - open - 1)));
    result += closing;
    text.remove_prefix(close + 1);
  }
  return result.append(text);
}

}  // namespace

std::string fetch_wikitext(const Hub& hub, std::string_view split, const Progress& progress) {
  const fs::path file = cache_file(std::string(archive), [&](const fs::path& draft) {
    download_archive(hub, draft, progress);
    // A server that states no length can cut a file short unnoticed, and that must not be kept.
    read_split(draft, split);
  });
  return repair_utf8(read_split(file, split));
}

std::vector<std::string> wikitext_articles(std::string_view text) {
  std::vector<std::string> articles;
  std::size_t start = 0;
  const auto end_article = [&](std::size_t end) {
    const std::string_view article = text.substr(start, end - start);
    if (!trimmed(article).empty()) articles.emplace_back(article);
  };
  for (std::size_t line = 0, end = 0; line < text.size(); line = end + 1) {
    end = std::min(text.find('\n', line), text.size());
    if (line == 0 || !is_title(text.substr(line, end - line))) continue;
    end_article(line - 1);
    start = line;
  }
  end_article(text.size());
  return articles;
}

std::string detokenize_wikitext(std::string text) {
  replace_each(text, {{"s '", "s'"}, {" @-@ ", "-"}, {" @,@ ", ","}, {" @.@ ", "."}});
  for (const char mark : std::string_view(":;.!?,"))
    text = replace_all(text, fmt::format(" {} ", mark), fmt::format("{} ", mark));
  for (const char* pair : {"()", "[]", "{}", "\"\"", "''"}) text = trim_between(text, pair[0], pair[1]);
  replace_each(text, {{"= = = =", "===="}, {"= = =", "==="}, {"= =", "=="}, {" ° ", "°"}});
  replace_each(text, {{" \n", "\n"}, {"\n ", "\n"}, {" N ", " 1 "}, {" 's", "'s"}});
  return text;
}

}  // namespace assay
