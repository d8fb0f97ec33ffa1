#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace assay {

/// Whether the folder has a config.json and every file of its weights.
bool holds_whole_model(const std::filesystem::path& folder);

/// The folder of a model in Assay's cache, if it is all there.
std::optional<std::filesystem::path> find_cached_model(const std::string& name);

/// The same, calling `fill` on a draft folder first if need be. The draft takes the model's name only when
/// `fill` returns; otherwise the next call gets it as it was left. Other processes wait meanwhile.
std::filesystem::path cache_model(const std::string& name,
                                  const std::function<void(const std::filesystem::path& draft)>& fill);

/// The path of some other file in Assay's cache. If it is not there, `fill` is first called to write a draft,
/// which takes the name only when `fill` returns. Other processes wait meanwhile.
std::filesystem::path cache_file(const std::string& name,
                                 const std::function<void(const std::filesystem::path& draft)>& fill);

}  // namespace assay
