#include "assay/exporters/checkpoint/weight_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "assay/exporters/checkpoint/safetensors.h"
#include "assay/exporters/checkpoint/torch_file.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

// In order of preference, which is that of `transformers`.
constexpr std::array usual_names = {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                                    "pytorch_model.bin.index.json", "consolidated.00.pth"};

bool is_index(std::string_view name) { return name.ends_with(".index.json"); }

std::string meta_shard_name(std::size_t number) { return fmt::format("consolidated.{:02}.pth", number); }

bool is_meta_shard(const std::string& name) {
  constexpr std::string_view prefix = "consolidated.";
  return name.starts_with(prefix) && name == meta_shard_name(std::strtoul(&name[prefix.size()], nullptr, 10));
}

template <class Predicate>
std::vector<std::string> names_in(const fs::path& folder, Predicate wanted) {
  std::vector<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    // macOS leaves a hidden twin beside each file that it copies to a foreign disk.
    if (std::string name = entry.path().filename(); !name.starts_with('.') && wanted(name))
      names.push_back(name);
  }
  if (error) throw InputError("{}: {}", folder.string(), error.message());
  std::ranges::sort(names);
  return names;
}

std::string choose_weights(const fs::path& folder) {
  const std::vector<std::string> names = names_in(folder, [](const std::string& name) {
    const fs::path type = fs::path(name).extension();
    return type == ".safetensors" || type == ".pth" || type == ".pt" || type == ".gguf" ||
           std::ranges::count(usual_names, name) > 0;
  });
  if (const auto usual = std::ranges::find_first_of(usual_names, names); usual != usual_names.end())
    return *usual;
  if (names.size() == 1) return names.front();
  if (names.empty()) {
    throw InputError("{}: no weights here; expected model.safetensors, its index, or a .pth or .pt file",
                     folder.string());
  }
  throw InputError("{}: there is no index for {}; restore it, or name the one file to use", folder.string(),
                   fmt::join(names, ", "));
}

WeightFiles indexed_shards(const fs::path& folder, const std::string& index) {
  WeightFiles files{.folder = folder, .index = folder / index};
  for (const std::string& name : read_shard_names(*files.index)) files.shards.push_back(folder / name);
  return files;
}

// After a gap in the numbers, one of these is missing, and opening it says so.
WeightFiles meta_shards(const fs::path& folder) {
  WeightFiles files{.folder = folder};
  const std::size_t count = names_in(folder, is_meta_shard).size();
  for (std::size_t i = 0; i < count; ++i) files.shards.push_back(folder / meta_shard_name(i));
  return files;
}

void read_weight_file(const fs::path& path, StoredModel& model) {
  const auto file = std::make_shared<const InputFile>(path);
  if (file->size() == 0) throw InputError("{}: the file is empty", path.string());
  const std::string start = file->read(0, 9);
  if (start.starts_with("PK\x03\x04")) return read_torch_file(file, model);
  if (start.starts_with("GGUF")) {
    throw InputError("{}: GGUF is not supported; use the checkpoint that it was made from", path.string());
  }
  if (start.back() == '{') return read_safetensors(file, model);
  if (start.starts_with("\x80\x02")) {
    throw InputError(
        "{}: a bare pickle, as PyTorch wrote before 1.6, is not supported; load it and save it again",
        path.string());
  }
  throw InputError("{}: neither a safetensors file nor one from torch.save", path.string());
}

}  // namespace

WeightFiles find_weight_files(const fs::path& path) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  if (error) throw InputError("{}: {}", path.string(), error.message());
  const fs::path folder = is_folder ? path : path.has_parent_path() ? path.parent_path() : ".";
  const std::string name = is_folder ? choose_weights(folder) : path.filename().string();

  if (is_index(name)) return indexed_shards(folder, name);
  if (is_meta_shard(name)) return meta_shards(folder);
  if (name.find("-of-") != std::string::npos) {
    for (const std::string& index : names_in(folder, is_index)) {
      WeightFiles files = indexed_shards(folder, index);
      if (std::ranges::count(files.shards, folder / name) > 0) return files;
    }
  }
  return {.folder = folder, .shards = {folder / name}};
}

StoredModel read_weight_files(const std::vector<fs::path>& shards) {
  StoredModel model;
  for (const fs::path& shard : shards) read_weight_file(shard, model);
  return model;
}

}  // namespace assay
