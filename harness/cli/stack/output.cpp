#include "assay/harness/cli/stack/output.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "assay/results/json.h"
#include "assay/results/table.h"

namespace assay {
namespace {

std::uint64_t count_weights(const Graph& graph) {
  std::uint64_t weights = 0;
  for (const Tensor& tensor : graph.tensors) weights += tensor.elements();
  return weights;
}

}  // namespace

void print_json(const Json& result) { fmt::print("{}\n", json_text(result)); }

void print_field(std::string_view label, std::string_view value) {
  fmt::print("{:<17} {}\n", printable(label), printable(value));
}

std::string format_settings(const Settings& settings) {
  std::string text;
  for (const auto& [key, value] : settings)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", key, value);
  return text;
}

double bits_per_weight(const Graph& graph) {
  // A tensor that is held in its target's own form counts too.
  std::uint64_t bytes = 0;
  for (const Tensor& tensor : graph.tensors) bytes += tensor.bytes();
  return 8.0 * static_cast<double>(bytes) / static_cast<double>(count_weights(graph));
}

Json program_json(const std::filesystem::path& path, std::uint64_t file_bytes, const Manifest& manifest) {
  return {{"path", path.string()},
          {"file_bytes", file_bytes},
          {"weights", count_weights(manifest.graph)},
          {"bits_per_weight", bits_per_weight(manifest.graph)},
          {"recipe", manifest.recipe.settings()},
          {"vocabulary", manifest.graph.vocabulary()},
          {"bos", manifest.bos ? Json(*manifest.bos) : Json()},
          {"eos", manifest.eos},
          {"provenance", manifest.provenance}};
}

}  // namespace assay
