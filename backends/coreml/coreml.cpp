#include "assay/backends/coreml/coreml.h"

#include <fmt/format.h>

#include <algorithm>

#include "assay/backends/coreml/model_file.h"
#include "assay/backends/coreml/package_folder.h"
#include "assay/backends/coreml/translation.h"
#include "assay/backends/native/native.h"
#include "assay/backends/portable/portable.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

bool is_storable(const Scheme& scheme) {
  return !scheme.quantized() || ((scheme.bits == 4 || scheme.bits == 8) && scheme.symmetric &&
                                 scheme.levels.empty() && scheme.activation_bits == 0);
}

std::optional<std::string> unsupported(const Recipe& recipe) {
  const Settings settings = recipe.settings();
  if (!is_storable(recipe.linear_scheme()) || recipe.static_bits() > 8)
    return "Core ML takes the qmodes none, int8, 4w, 8a8w and 8a4w";
  if (!is_storable({.bits = recipe.embedding_bits})) return "Core ML's embedding has 4 or 8 bits";
  if (settings.contains("target_size") || settings.contains("target_bits"))
    return "a size budget needs widths that Core ML lacks; give 4 or 8 bits with --precision";
  if (recipe.dtype == DType::bf16) return "Core ML has no bf16; use fp16";
  if (recipe.kv != KvMode::off && recipe.kv != KvMode::cache) return "Core ML's KV cache is fp16";
  if (recipe.hybrid) return "one function takes both prompts and steps, so use the kv mode 'kv'";
  try {
    mil::choose_ios(recipe, mil::features_of(recipe));
  } catch (const InputError& too_old) {
    return too_old.what();
  }
  return std::nullopt;
}

/// Only fast where it is needed: calibration and its check run the simulation, and floats need neither.
bool simulates_natively(const Recipe& recipe) { return recipe.linear_scheme().quantized(); }

void lower(Graph& graph, const Recipe& recipe) {
  graph.kv_type = DType::fp16;
  for (const Node& node : graph.nodes) {
    if (node.op == Op::rope) continue;
    for (const int index : node.tensors) {
      Tensor& tensor = graph.tensors[index];
      if (!is_storable(tensor.scheme))
        throw InputError("Core ML cannot store '{}' as {}; give 4 or 8 bits", tensor.name,
                         describe(tensor.scheme));
      tensor.scheme.float_type = DType::fp16;
      // Apple's own tools write no negative scale, so no device is known to take one.
      tensor.scheme.signed_scales = false;
    }
    if (node.op == Op::linear && simulates_natively(recipe))
      graph.tensors[node.tensors[0]].layout = Layout::panels;
  }
  mil::choose_ios(recipe, mil::features_of(recipe, graph));
}

std::unique_ptr<Engine> load_simulation(const Program& program, int threads) {
  return (simulates_natively(program.recipe()) ? native_backend : portable_backend).load(program, threads);
}

Settings metadata_of(const Manifest& manifest, const mil::Ios& ios) {
  Settings metadata = manifest.recipe.settings();
  metadata.insert(manifest.provenance.begin(), manifest.provenance.end());
  metadata["dtype"] = name_of(DType::fp16);
  metadata["coreml_ios"] = std::to_string(ios.version);
  metadata["coreml_macos"] = std::to_string(ios.macos);
  metadata["coreml_compute_units"] = manifest.recipe.option("coreml_compute_units");
  if (manifest.bos) metadata["bos_id"] = std::to_string(*manifest.bos);
  if (!manifest.eos.empty()) metadata["eos_ids"] = fmt::format("{}", fmt::join(manifest.eos, ","));
  if (!manifest.metadata.empty()) metadata["metadata"] = manifest.metadata;
  return metadata;
}

std::vector<std::string> notes_on(const Program& program, const mil::Ios& ios,
                                  const mil::Features& features) {
  std::vector<std::string> notes{"the package needs " + describe(ios, features)};
  if (program.recipe().kv != KvMode::off) {
    notes.push_back(fmt::format("its KV cache holds {} tokens, as {}", program.recipe().max_context,
                                ios.has(mil::Feature::stateful_cache)
                                    ? "state"
                                    : "inputs and outputs; --coreml-enable-state saves copying it"));
  }
  const std::vector<Tensor>& tensors = program.graph().tensors;
  const auto ragged = std::ranges::find_if(tensors, [](const Tensor& tensor) {
    return mil::block_width(tensor) < std::min(tensor.scheme.group, tensor.columns);
  });
  if (ragged != tensors.end()) {
    notes.push_back(
        fmt::format("groups of {} do not divide the {} columns of '{}', so a scale is stored for every {}",
                    ragged->scheme.group, ragged->columns, ragged->name, mil::block_width(*ragged)));
  }
  return notes;
}

std::vector<std::string> write_package(const Program& program, const std::filesystem::path& output,
                                       const Progress& progress) {
  const mil::Features features = mil::features_of(program.recipe(), program.graph());
  const mil::Ios& ios = mil::choose_ios(program.recipe(), features);
  PackageFolder folder(output);
  mil::WeightFile weights(folder.weights());
  const mil::Function function = mil::translate(program, ios, weights, progress);
  weights.finish();
  folder.commit(mil::encode_model(function, ios, metadata_of(program.manifest(), ios)));
  return notes_on(program, ios, features);
}

Packager packager(const Recipe& recipe) {
  return recipe.option("coreml_output") == "package" ? write_package : nullptr;
}

}  // namespace

constexpr Backend coreml_backend{
    .name = "coreml",
    .unsupported = unsupported,
    .lower = lower,
    .load = load_simulation,
    .packager = packager,
    .usual_settings = [] { return Settings{{"dtype", "fp16"}}; },
    // Every step reads the whole of a fixed cache.
    .usual_context = [](const Recipe& recipe) { return recipe.kv != KvMode::off ? 1024 : 0; },
    .has_wide_steps = false,
};

Settings coreml_metadata(const std::filesystem::path& package) {
  const std::filesystem::path model = package / PackageFolder::model_path;
  if (std::optional<Settings> metadata = mil::decode_metadata(read_file(model))) return *metadata;
  throw InputError("{}: damaged, or not an ML Program", model.string());
}

}  // namespace assay
