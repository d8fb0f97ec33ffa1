#include "assay/harness/models/random_shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <ranges>

#include "assay/runtime/error.h"

namespace assay {
namespace {

ModelConfig tied(ModelConfig config) {
  config.tied = true;
  return config;
}

const std::map<std::string_view, ModelConfig>& named_shapes() {
  // Vocabulary, width, layers, heads, KV heads, head size, feed-forward width, positions, epsilon, theta.
  static const std::map<std::string_view, ModelConfig> shapes = {
      {"llama-2-7b", {32000, 4096, 32, 32, 32, 128, 11008, 4096, 1e-5F, 1e4}},
      {"llama-3-8b", {128256, 4096, 32, 32, 8, 128, 14336, 8192, 1e-5F, 5e5}},
      {"llama-3.2-1b", tied({128256, 2048, 16, 32, 8, 64, 8192, 131072, 1e-5F, 5e5, RopeScaling{32}})},
      {"llama-3.2-3b", tied({128256, 3072, 28, 24, 8, 128, 8192, 131072, 1e-5F, 5e5, RopeScaling{32}})},
      {"smollm2-135m", tied({49152, 576, 30, 9, 3, 64, 1536, 8192, 1e-5F, 1e5})},
      {"smollm2-1.7b", tied({49152, 2048, 24, 32, 32, 64, 8192, 8192, 1e-5F, 1.3e5})},
  };
  return shapes;
}

const std::map<std::string_view, int ModelConfig::*>& size_names() {
  static const std::map<std::string_view, int ModelConfig::*> names = {
      {"vocabulary", &ModelConfig::vocabulary}, {"width", &ModelConfig::width},
      {"layers", &ModelConfig::layers},         {"heads", &ModelConfig::heads},
      {"kv_heads", &ModelConfig::kv_heads},     {"head_dim", &ModelConfig::head_dim},
      {"ffn_width", &ModelConfig::ffn_width},   {"max_positions", &ModelConfig::max_positions},
  };
  return names;
}

bool set_size(std::string_view assignment, ModelConfig& config) {
  const std::size_t equals = assignment.find('=');
  const auto size = size_names().find(assignment.substr(0, equals));
  if (equals == std::string_view::npos || size == size_names().end()) return false;
  const char* end = assignment.data() + assignment.size();
  int& value = config.*size->second;
  const auto parsed = std::from_chars(assignment.data() + equals + 1, end, value);
  return parsed.ec == std::errc() && parsed.ptr == end && value > 0;
}

void derive_unstated_sizes(ModelConfig& config) {
  if (config.heads == 0)
    config.heads = std::max(config.width / (config.head_dim > 0 ? config.head_dim : 64), 1);
  if (config.kv_heads == 0) config.kv_heads = config.heads;
  if (config.head_dim == 0) config.head_dim = config.width / config.heads;
  if (config.ffn_width == 0) config.ffn_width = 4 * std::min(config.width, 1 << 20);
}

}  // namespace

ModelConfig parse_random_shape(std::string_view shape) {
  ModelConfig config{.vocabulary = 32000, .width = 512, .layers = 4, .max_positions = 8192};
  for (std::size_t start = 0; start <= shape.size();) {
    const std::string_view item = shape.substr(start, shape.find(',', start) - start);
    if (start == 0 && named_shapes().contains(item)) {
      config = named_shapes().at(item);
    } else if (!set_size(item, config)) {
      throw InputError(
          "random:{}: \"{}\" is neither a known shape ({}) nor NAME=NUMBER, where NAME is one of {}", shape,
          item, fmt::join(std::views::keys(named_shapes()), ", "),
          fmt::join(std::views::keys(size_names()), ", "));
    }
    start += item.size() + 1;
  }
  derive_unstated_sizes(config);
  validate_config(config, fmt::format("random:{}", shape));
  return config;
}

}  // namespace assay
