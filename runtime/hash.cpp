#include "assay/runtime/hash.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <set>

#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

std::string hex(XXH128_hash_t hash) { return fmt::format("{:016x}{:016x}", hash.high64, hash.low64); }

/// Some programs are folders.
std::string hash_of_package(const std::filesystem::path& folder) {
  std::set<std::string> entries;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file())
      entries.insert(entry.path().lexically_relative(folder).string() + hash_of_file(entry));
  }
  return hash_of(std::accumulate(entries.begin(), entries.end(), std::string()));
}

}  // namespace

std::string hash_of(std::string_view bytes) { return hex(XXH3_128bits(bytes.data(), bytes.size())); }

std::string hash_of(std::span<const Token> tokens) {
  return hex(XXH3_128bits(tokens.data(), tokens.size_bytes()));
}

std::string hash_of_file(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) return hash_of_package(path);
  constexpr std::uint64_t slice = 1 << 18;
  const InputFile file(path);
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  XXH3_128bits_reset(state.get());
  for (std::uint64_t offset = 0; offset < file.size(); offset += slice) {
    const std::string bytes = file.read(offset, std::min(slice, file.size() - offset));
    XXH3_128bits_update(state.get(), bytes.data(), bytes.size());
  }
  return hex(XXH3_128bits_digest(state.get()));
}

}  // namespace assay
