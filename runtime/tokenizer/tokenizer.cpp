#include "assay/runtime/tokenizer/tokenizer.h"

#include <algorithm>

#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/tokenizer/formats.h"
#include "assay/runtime/tokenizer/unicode.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

/// Twice the largest published file, Gemma 3's tokenizer.json.
constexpr std::size_t max_file_bytes = std::size_t{64} << 20;

std::unique_ptr<Tokenizer> parse_any(std::string_view bytes) {
  if (bytes.size() > max_file_bytes) throw InputError("longer than the limit of {} bytes", max_file_bytes);
  if (bytes.empty()) throw InputError("the file is empty");
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    throw InputError("this is UTF-16 text; save the file as UTF-8");
  }
  // Only tokenizer.bin starts with a small 32-bit number.
  if (bytes.size() > 4 && bytes[3] == '\0') return parse_llama2c(bytes);

  const std::string_view text = bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  const std::string_view content = text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (content.starts_with('{')) return parse_tokenizer_json(content);
  // A tiktoken file starts with one byte in base64, and rank 0.
  if (content.size() > 2 && content.substr(2).starts_with("== 0")) return parse_tiktoken(content);
  if (bytes.starts_with('\n')) return parse_sentencepiece(bytes);  // Protobuf's tag for the first piece.
  throw InputError("not a tokenizer.json, SentencePiece model, tiktoken file or tokenizer.bin");
}

}  // namespace

std::unique_ptr<Tokenizer> Tokenizer::parse(std::string_view bytes, std::string_view origin) {
  try {
    return parse_any(bytes);
  } catch (const InputError& error) {
    throw InputError("{}: {}", origin, error.what());
  }
}

std::unique_ptr<Tokenizer> Tokenizer::load(const fs::path& path) {
  const std::optional<fs::path> file = fs::is_directory(path) ? locate(path) : path;
  if (!file) throw InputError("{}: no tokenizer.json, tokenizer.model or tokenizer.bin here", path.string());
  return parse(read_file(*file, max_file_bytes), file->string());
}

std::optional<fs::path> Tokenizer::locate(const fs::path& path) {
  if (!fs::is_directory(path)) return fs::exists(path) ? std::optional(path) : std::nullopt;
  for (const char* name : {"tokenizer.json", "tokenizer.model", "tokenizer.bin"}) {
    if (fs::exists(path / name)) return path / name;
  }
  return std::nullopt;
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  const std::size_t valid = valid_utf8_prefix(text);
  if (valid < text.size()) throw InputError("the text is not UTF-8 at byte {}; save it as UTF-8", valid);
  return encode_valid(text);
}

}  // namespace assay
