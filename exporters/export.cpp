#include "assay/exporters/export.h"

#include <algorithm>
#include <cmath>

#include "assay/backends/backends.h"
#include "assay/exporters/quantization/encoder.h"
#include "assay/exporters/special_tokens.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

// Other text reaches a little further than the calibration text did, and clipping costs more than a coarser
// step.
constexpr float value_headroom = 1.25F;

const ChannelStatistics& statistics_of(const Calibration& calibration, const Node& node) {
  const auto found = calibration.values.find(node.name);
  if (found == calibration.values.end() || std::ssize(found->second.max_abs) != node.width) {
    throw InputError("the calibration has nothing that fits '{}'; it was made with another model", node.name);
  }
  return found->second;
}

/// The int8 step of each channel of an attention's keys or values.
std::vector<float> cache_scales(const Calibration& calibration, const Node& source) {
  const std::vector<float>& largest = statistics_of(calibration, source).max_abs;
  std::vector<float> scales(largest.size());
  for (std::size_t i = 0; i < scales.size(); ++i) {
    float range = largest[i] * value_headroom;
    if (source.op == Op::rope) {
      // Later positions turn a pair further than calibration saw, so each channel gets the pair's whole
      // reach.
      const std::size_t dim = source.head_dim;
      range = std::hypot(largest[i], largest[i / dim * dim + (i + dim / 2) % dim]);
    }
    scales[i] = std::max(range, 1e-6F) / 127;
  }
  return scales;
}

struct TensorInput {
  RowSource source;
  RoundingOptions rounding;
};

std::vector<TensorInput> gather_inputs(const Checkpoint& checkpoint, const Manifest& manifest,
                                       const Calibration* calibration) {
  const Graph& graph = manifest.graph;
  std::vector<TensorInput> inputs;
  inputs.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors) {
    inputs.push_back({source_of(checkpoint, tensor), {parse_algorithm(manifest.recipe.algorithm)}});
  }
  if (calibration == nullptr) return inputs;

  for (const Node& node : graph.nodes) {
    if (node.op == Op::linear) {
      inputs[node.tensors[0]].rounding.mean_square =
          statistics_of(*calibration, graph.nodes[node.inputs[0]]).mean_square;
    }
    for (std::size_t i = 0; node.op == Op::attention && i < node.tensors.size(); ++i) {
      inputs[node.tensors[i]].source = [scales = cache_scales(*calibration, graph.nodes[node.inputs[i + 1]])](
                                           int, std::span<float> values) {
        std::ranges::copy(scales, values.begin());
      };
    }
  }
  return inputs;
}

/// Fills in the manifest's BOS and stop ids, and returns the tokenizer's file, which may be empty.
std::string attach_tokenizer(const Checkpoint& checkpoint, const ExportOptions& options,
                             ExportResult& result) {
  const ModelConfig& config = checkpoint.config();
  const auto path = options.tokenizer.empty() ? checkpoint.tokenizer() : Tokenizer::locate(options.tokenizer);
  if (!path && !options.tokenizer.empty())
    throw InputError("{}: no tokenizer is there", options.tokenizer.string());

  std::string bytes = path ? read_file(*path) : "";
  const std::unique_ptr<Tokenizer> tokenizer = path ? Tokenizer::parse(bytes, path->string()) : nullptr;
  if (tokenizer && tokenizer->size() > config.vocabulary) {
    throw InputError("{}: it has {} tokens, but the model's embedding has only {}", path->string(),
                     tokenizer->size(), config.vocabulary);
  }
  SpecialTokens special = gather_special_tokens(config, tokenizer.get(), options.metadata);
  result.manifest.bos = special.bos;
  result.manifest.eos = std::move(special.eos);
  result.manifest.metadata = options.metadata;
  result.notes = std::move(special.notes);
  return bytes;
}

Settings provenance_of(const Checkpoint& checkpoint, const Calibration* calibration) {
  const ModelConfig& config = checkpoint.config();
  Settings provenance{{"rope_theta", fmt::format("{}", config.rope_theta)}};
  if (config.rope_scaling) provenance["rope_factor"] = fmt::format("{}", config.rope_scaling->factor);
  if (calibration != nullptr) {
    provenance["calibration_tokens"] = std::to_string(calibration->tokens);
    provenance["calibration_hash"] = calibration->tokens_hash;
  }
  return provenance;
}

ExportResult write_program(const Checkpoint& checkpoint, const ExportOptions& options,
                           const OutputFile& file) {
  ExportResult result{plan_export(checkpoint.config(), options.recipe)};
  Manifest& manifest = result.manifest;
  if (manifest.recipe.kv == KvMode::int8_static && options.calibration == nullptr) {
    throw InputError("a KV cache with static ranges needs calibration text");
  }
  manifest.provenance = provenance_of(checkpoint, options.calibration);
  const std::string head = serialize_head(manifest, attach_tokenizer(checkpoint, options, result));
  const std::vector<TensorInput> inputs = gather_inputs(checkpoint, manifest, options.calibration);
  const std::uint64_t weight_bytes = manifest.graph.weight_bytes();
  result.file_bytes = head.size() + weight_bytes;

  file.write(0, std::as_bytes(std::span(head)));
  // The last tensor may end in padding, which nothing else would write.
  const std::byte zero{};
  file.write(result.file_bytes - 1, {&zero, 1});

  ThreadPool pool(options.threads);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& tensor = manifest.graph.tensors[i];
    encode_tensor(tensor, inputs[i].source, inputs[i].rounding, pool, [&](std::uint64_t offset, auto bytes) {
      file.write(head.size() + tensor.offset + offset, bytes);
    });
    if (options.progress) {
      options.progress(
          "export", static_cast<double>(tensor.offset + tensor.bytes()) / static_cast<double>(weight_bytes));
    }
  }
  return result;
}

std::uint64_t size_on_disk(const std::filesystem::path& path) {
  if (!is_directory(path)) return file_size(path);
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(path)) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  return bytes;
}

}  // namespace

ExportResult export_program(const Checkpoint& checkpoint, const ExportOptions& options,
                            const std::filesystem::path& output) {
  const Backend& backend = find_backend(options.recipe.backend);
  const Packager package = backend.packager != nullptr ? backend.packager(options.recipe) : nullptr;
  // A packager's input is never given a name, but it must share the disk that the user chose.
  OutputFile file(package != nullptr ? std::filesystem::absolute(output).concat(".unpackaged") : output);
  ExportResult result = write_program(checkpoint, options, file);
  if (package != nullptr) {
    std::ranges::move(package(Program(file.draft()), output, options.progress),
                      std::back_inserter(result.notes));
    result.file_bytes = size_on_disk(output);
  } else {
    file.commit();
  }
  return result;
}

}  // namespace assay
