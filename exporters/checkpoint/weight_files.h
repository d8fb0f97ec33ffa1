#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "assay/exporters/checkpoint/stored_tensor.h"

namespace assay {

struct WeightFiles {
  std::filesystem::path folder;
  std::vector<std::filesystem::path> shards;
  std::optional<std::filesystem::path> index;
};

/// The weights in a folder, or the file `path` with the other shards of its set. An index's shards may not
/// exist. Throws InputError when there are no weights, or several sets to choose from.
WeightFiles find_weight_files(const std::filesystem::path& path);

/// Locates every tensor, without reading its values. A file's content tells its container, not its name.
StoredModel read_weight_files(const std::vector<std::filesystem::path>& shards);

}  // namespace assay
