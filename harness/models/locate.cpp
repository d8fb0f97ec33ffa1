#include "assay/harness/models/locate.h"

#include <algorithm>
#include <array>

#include "assay/exporters/checkpoint/hugging_face.h"
#include "assay/exporters/checkpoint/random_checkpoint.h"
#include "assay/harness/cli/progress_display.h"
#include "assay/harness/installation.h"
#include "assay/harness/models/hub.h"
#include "assay/harness/models/model_cache.h"
#include "assay/harness/models/random_shape.h"
#include "assay/runtime/error.h"
#include "assay/runtime/hash.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

std::optional<ModelConfig> random_config(std::string_view model) {
  constexpr std::string_view prefix = "random:";
  if (!model.starts_with(prefix)) return std::nullopt;
  return parse_random_shape(model.substr(prefix.size()));
}

std::string cache_name(const ModelConfig& config) {
  return "random-" + hash_of(hugging_face_config_text(config)).substr(0, 16);
}

// A mistyped path to a weight file is not worth a request, which would also tell the Hub its name.
bool is_hub_name(const std::string& model) {
  constexpr std::array endings = {".pth", ".pt", ".bin", ".safetensors", ".json", ".gguf"};
  return Hub::is_name(model) && std::ranges::count(endings, fs::path(model).extension().string()) == 0;
}

}  // namespace

std::optional<fs::path> locate_present_model(const std::string& model) {
  // Comes first because a checkout of Assay has a folder of this name, with the model further down.
  if (model == "bundled") return data_folder() / "bundled/model";
  if (std::error_code error; fs::exists(model, error)) return fs::absolute(model);
  if (const auto config = random_config(model)) return find_cached_model(cache_name(*config));
  if (is_hub_name(model)) return Hub::from_environment().find(model);
  throw InputError(
      "{}: no such file or folder. A model is a path, a Hugging Face name (owner/model), \"bundled\" or "
      "\"random:SHAPE\"",
      model);
}

fs::path locate_model(const std::string& model) {
  if (const std::optional<fs::path> present = locate_present_model(model)) return *present;
  if (const auto config = random_config(model)) {
    return cache_model(cache_name(*config), [&](const fs::path& draft) {
      fmt::print(stderr, "Writing {} into {}\n", model, cache_folder().string());
      write_random_checkpoint(*config, draft);
    });
  }
  ProgressDisplay display;
  return Hub::from_environment().get(model, display.callback());
}

}  // namespace assay
