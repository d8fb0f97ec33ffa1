#include "assay/exporters/export.h"

#include <algorithm>
#include <random>

#include "assay/backends/backends.h"
#include "assay/exporters/activations/quieted_model.h"
#include "assay/exporters/activations/static_model.h"
#include "assay/exporters/budget/budget.h"
#include "assay/exporters/plan.h"
#include "assay/exporters/quantization/gptq/gptq.h"
#include "assay/exporters/special_tokens.h"
#include "assay/exporters/tensor_inputs.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

/// The tokenizer that a program carries. Both parts are empty when it has none.
struct CarriedTokenizer {
  std::string bytes;
  std::unique_ptr<Tokenizer> parsed;
};

CarriedTokenizer load_tokenizer(const Checkpoint& checkpoint, const ExportOptions& options) {
  const auto path = options.tokenizer.empty() ? checkpoint.tokenizer() : Tokenizer::locate(options.tokenizer);
  if (!path && !options.tokenizer.empty())
    throw InputError("{}: no tokenizer is there", options.tokenizer.string());
  if (!path) return {};

  CarriedTokenizer tokenizer{read_file(*path)};
  tokenizer.parsed = Tokenizer::parse(tokenizer.bytes, path->string());
  if (tokenizer.parsed->size() > checkpoint.config().vocabulary) {
    throw InputError("{}: it has {} tokens, but the model's embedding has only {}", path->string(),
                     tokenizer.parsed->size(), checkpoint.config().vocabulary);
  }
  return tokenizer;
}

/// Fills in the manifest's BOS and stop ids, and returns the tokenizer's file, which may be empty.
std::string attach_tokenizer(const Checkpoint& checkpoint, const ExportOptions& options,
                             ExportResult& result) {
  auto [bytes, tokenizer] = load_tokenizer(checkpoint, options);
  SpecialTokens special = gather_special_tokens(checkpoint.config(), tokenizer.get(), options.metadata);
  result.manifest.bos = special.bos;
  result.manifest.eos = std::move(special.eos);
  result.manifest.metadata = options.metadata;
  result.notes = std::move(special.notes);
  return std::move(bytes);
}

Settings provenance_of(const Checkpoint& checkpoint, const Calibration* calibration) {
  const ModelConfig& config = checkpoint.config();
  Settings provenance{{"rope_theta", fmt::format("{}", config.rope_theta)}};
  if (config.rope_scaling) provenance["rope_factor"] = fmt::format("{}", config.rope_scaling->factor);
  if (calibration != nullptr) {
    provenance["calibration_tokens"] = std::to_string(calibration->tokens);
    provenance["calibration_hash"] = calibration->tokens_hash;
    if (!calibration->source.empty()) provenance["calibration_source"] = calibration->source;
  }
  return provenance;
}

/// Writes each tensor at its place among the weights, which begin at `start` in the file.
void write_weights(const Checkpoint& checkpoint, const Manifest& manifest, const ExportOptions& options,
                   const OutputFile& file, std::uint64_t start, const fs::path& folder) {
  const Graph& graph = manifest.graph;
  const std::vector<TensorInput> inputs = gather_inputs(checkpoint, manifest, options.calibration);
  const auto sink_for = [&](const Tensor& tensor) -> ByteSink {
    return [&](std::uint64_t offset, auto bytes) { file.write(start + tensor.offset + offset, bytes); };
  };
  ThreadPool pool(options.threads);
  std::set<int> written;
  if (manifest.recipe.algorithm == "gptq") {
    const GptqOptions gptq{options.calibration->sequences, folder, options.progress};
    written = encode_with_gptq(graph, inputs, gptq, pool, sink_for);
  }
  const auto total = static_cast<double>(graph.weight_bytes());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Tensor& tensor = graph.tensors[i];
    if (!written.contains(i))
      encode_tensor(tensor, inputs[i].source, inputs[i].rounding, pool, sink_for(tensor));
    if (options.progress)
      options.progress("export", static_cast<double>(tensor.offset + tensor.bytes()) / total);
  }
}

/// Completes the result's manifest and size, and returns what comes before the weights in its file.
std::string make_head(const Checkpoint& checkpoint, const ExportOptions& options, ExportResult& result) {
  Manifest& manifest = result.manifest;
  manifest.provenance.merge(provenance_of(checkpoint, options.calibration));
  std::string head = serialize_head(manifest, attach_tokenizer(checkpoint, options, result));
  result.file_bytes = head.size() + manifest.graph.weight_bytes();
  return head;
}

ExportResult write_program(const Checkpoint& checkpoint, const ExportOptions& options, Manifest planned,
                           const OutputFile& file, const fs::path& folder) {
  ExportResult result{std::move(planned)};
  const std::string head = make_head(checkpoint, options, result);
  file.write(0, std::as_bytes(std::span(head)));
  // The last tensor may end in padding, which nothing else would write.
  const std::byte zero{};
  file.write(result.file_bytes - 1, {&zero, 1});
  write_weights(checkpoint, result.manifest, options, file, head.size(), folder);
  return result;
}

std::uint64_t size_on_disk(const fs::path& path) {
  if (!is_directory(path)) return file_size(path);
  std::uint64_t bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(path)) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  return bytes;
}

Packager packager_of(const Recipe& recipe) {
  const Backend& backend = find_backend(recipe.backend);
  return backend.packager != nullptr ? backend.packager(recipe) : nullptr;
}

/// Writes the program, and from it the target's own file if it has one.
ExportResult ship(const Checkpoint& checkpoint, const ExportOptions& options, Manifest planned,
                  const fs::path& output) {
  const Packager package = packager_of(options.recipe);
  // A packager's input is never given a name, but it must share the disk that the user chose.
  OutputFile file(package != nullptr ? fs::absolute(output).concat(".unpackaged") : output);
  ExportResult result =
      write_program(checkpoint, options, std::move(planned), file, fs::absolute(output).parent_path());
  if (options.check) options.check(Program(file.draft()));
  if (package != nullptr) {
    std::ranges::move(package(Program(file.draft()), output, options.progress),
                      std::back_inserter(result.notes));
    result.file_bytes = size_on_disk(output);
  } else {
    file.commit();
  }
  return result;
}

/// Only its packager knows the size of a target's own file, so that takes a trial with plain rounding.
std::uint64_t shipped_bytes(const Checkpoint& checkpoint, ExportOptions options, Manifest planned,
                            fs::path output) {
  if (packager_of(options.recipe) == nullptr) {
    ExportResult result{std::move(planned)};
    make_head(checkpoint, options, result);
    return result.file_bytes;
  }
  planned.recipe.algorithm = "rtn";
  options.check = nullptr;
  output = fs::absolute(output).parent_path() / fmt::format(".assay-{:08x}.trial", std::random_device{}());
  const std::uint64_t bytes = ship(checkpoint, options, std::move(planned), output).file_bytes;
  fs::remove_all(output);
  // The real algorithm's longer name may push the weights to the next page.
  return bytes + 4096;
}

ExportResult plan_and_ship(const Checkpoint& model, const ExportOptions& options,
                           const std::function<Manifest(const Schemes&)>& plan, const fs::path& output) {
  const auto file_bytes = [&](Manifest planned) {
    return shipped_bytes(model, options, std::move(planned), output);
  };
  return ship(model, options, plan_within_budget(model, options, {plan, file_bytes}), output);
}

}  // namespace

ExportResult export_program(const Checkpoint& checkpoint, const ExportOptions& options,
                            const fs::path& output) {
  const Manifest first_plan = plan_export(checkpoint.config(), options.recipe);
  const Recipe& recipe = first_plan.recipe;
  if (recipe.needs_calibration() && options.calibration == nullptr) {
    throw InputError("this recipe needs calibration text");
  }
  const auto plan = [&](const Schemes& chosen) {
    return plan_export(checkpoint.config(), options.recipe, chosen);
  };
  if (recipe.static_bits() > 0) {
    const StaticModel model(checkpoint, options);
    return plan_and_ship(
        model.checkpoint(), model.options(),
        [&](const Schemes& chosen) { return model.with_quantize_steps(plan(chosen)); }, output);
  }
  if (!needs_quieting(first_plan)) return plan_and_ship(checkpoint, options, plan, output);
  // The tokenizer is parsed for the probe alone, since keeping it would raise the export's peak.
  const QuietedModel model(
      checkpoint, options.calibration == nullptr ? load_tokenizer(checkpoint, options).parsed.get() : nullptr,
      options);
  return plan_and_ship(model.checkpoint(), model.options(), plan, output);
}

}  // namespace assay
