#include "assay/exporters/export.h"

#include <algorithm>

#include "assay/backends/backends.h"
#include "assay/exporters/activations/static_model.h"
#include "assay/exporters/special_tokens.h"
#include "assay/exporters/tensor_inputs.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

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
    if (!calibration->source.empty()) provenance["calibration_source"] = calibration->source;
  }
  return provenance;
}

/// Writes each tensor at its place among the weights, which begin at `start` in the file.
void write_weights(const Checkpoint& checkpoint, const Manifest& manifest, const ExportOptions& options,
                   const OutputFile& file, std::uint64_t start) {
  const std::vector<TensorInput> inputs = gather_inputs(checkpoint, manifest, options.calibration);
  const auto total = static_cast<double>(manifest.graph.weight_bytes());
  ThreadPool pool(options.threads);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& tensor = manifest.graph.tensors[i];
    encode_tensor(tensor, inputs[i].source, inputs[i].rounding, pool, [&](std::uint64_t offset, auto bytes) {
      file.write(start + tensor.offset + offset, bytes);
    });
    if (options.progress)
      options.progress("export", static_cast<double>(tensor.offset + tensor.bytes()) / total);
  }
}

ExportResult write_program(const Checkpoint& checkpoint, const ExportOptions& options, Manifest planned,
                           const OutputFile& file) {
  ExportResult result{std::move(planned)};
  Manifest& manifest = result.manifest;
  manifest.provenance.merge(provenance_of(checkpoint, options.calibration));
  const std::string head = serialize_head(manifest, attach_tokenizer(checkpoint, options, result));
  result.file_bytes = head.size() + manifest.graph.weight_bytes();

  file.write(0, std::as_bytes(std::span(head)));
  // The last tensor may end in padding, which nothing else would write.
  const std::byte zero{};
  file.write(result.file_bytes - 1, {&zero, 1});
  write_weights(checkpoint, manifest, options, file, head.size());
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

/// Writes the program, and from it the target's own file if it has one.
ExportResult ship(const Checkpoint& checkpoint, const ExportOptions& options, Manifest planned,
                  const std::filesystem::path& output) {
  const Backend& backend = find_backend(options.recipe.backend);
  const Packager package = backend.packager != nullptr ? backend.packager(options.recipe) : nullptr;
  // A packager's input is never given a name, but it must share the disk that the user chose.
  OutputFile file(package != nullptr ? std::filesystem::absolute(output).concat(".unpackaged") : output);
  ExportResult result = write_program(checkpoint, options, std::move(planned), file);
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

}  // namespace

ExportResult export_program(const Checkpoint& checkpoint, const ExportOptions& options,
                            const std::filesystem::path& output) {
  Manifest planned = plan_export(checkpoint.config(), options.recipe);
  if (planned.recipe.needs_calibration() && options.calibration == nullptr) {
    throw InputError("this recipe needs calibration text");
  }
  if (planned.recipe.static_bits() == 0) return ship(checkpoint, options, std::move(planned), output);
  const StaticModel model(checkpoint, options);
  return ship(model.checkpoint(), model.options(), model.with_quantize_steps(std::move(planned)), output);
}

}  // namespace assay
