#include "assay/runtime/tokenizer/tokenizer.h"

namespace assay {
namespace fs = std::filesystem;

std::optional<fs::path> Tokenizer::locate(const fs::path& path) {
  if (!fs::is_directory(path)) return fs::exists(path) ? std::optional(path) : std::nullopt;
  for (const char* name : {"tokenizer.json", "tokenizer.model", "tokenizer.bin"}) {
    if (fs::exists(path / name)) return path / name;
  }
  return std::nullopt;
}

}  // namespace assay
