#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "assay/runtime/token.h"

namespace assay {

/// Names content by 32 hex digits of XXH3-128. It guards against accidents, not forgers.
std::string hash_of(std::string_view bytes);
std::string hash_of(std::span<const Token> tokens);
std::string hash_of_file(const std::filesystem::path& path);

}  // namespace assay
