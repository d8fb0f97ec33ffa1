#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "assay/backends/coreml/coreml.h"
#include "assay/backends/coreml/package_folder.h"
#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/stack/commands.h"
#include "assay/harness/cli/stack/output.h"
#include "assay/results/table.h"

namespace assay {
namespace {

struct InspectFlags {
  std::string path;
  bool json = false;
};

double bits_of(const Tensor& tensor) {
  return 8.0 * static_cast<double>(tensor.bytes()) / static_cast<double>(tensor.elements());
}

/// Empty unless activations are static.
std::vector<const Node*> quantize_steps(const Graph& graph) {
  std::vector<const Node*> steps;
  for (const Node& node : graph.nodes) {
    if (node.op == Op::quantize) steps.push_back(&node);
  }
  return steps;
}

Json as_json(const std::string& path, const Program& program) {
  Json result = program_json(path, program.file_bytes(), program.manifest());
  result["kv_bytes_per_token"] = program.graph().cache_bytes_per_token();
  result["tokenizer_bytes"] = program.tokenizer().size();
  result["metadata"] = program.manifest().metadata;
  for (const Tensor& tensor : program.graph().tensors) {
    result["tensors"].push_back({{"name", tensor.name},
                                 {"rows", tensor.rows},
                                 {"columns", tensor.columns},
                                 {"scheme", describe(tensor.scheme)},
                                 {"bytes", tensor.bytes()},
                                 {"bits_per_weight", bits_of(tensor)}});
  }
  for (const Node* step : quantize_steps(program.graph())) {
    const auto [bits, scale, zero_point] = step->grid;
    result["activations"].push_back(
        {{"name", step->name}, {"bits", bits}, {"scale", scale}, {"zero_point", zero_point}});
  }
  return result;
}

void print_tensors(const Graph& graph) {
  Table table(
      {{"Tensor"}, {"Shape", Align::right}, {"Size", Align::right}, {"Bits", Align::right}, {"Stored as"}});
  for (const Tensor& tensor : graph.tensors) {
    table.add({tensor.name, fmt::format("{} x {}", tensor.rows, tensor.columns), format_bytes(tensor.bytes()),
               fmt::format("{:.2f}", bits_of(tensor)), describe(tensor.scheme)});
  }
  fmt::print("{}\n", table.text());
}

/// Names the linears that a recipe with 8-bit activations left wider.
void print_activations(const Manifest& manifest) {
  const Graph& graph = manifest.graph;
  if (manifest.recipe.static_bits() == 0) return;
  print_field("Activations",
              fmt::format("{} quantize steps; --json lists them", quantize_steps(graph).size()));
  if (manifest.recipe.static_bits() != 8) return;
  std::vector<std::string_view> wide;
  for (const Node& node : graph.nodes) {
    if (node.op == Op::linear && graph.nodes[node.inputs[0]].grid.bits != 8) wide.push_back(node.name);
  }
  print_field("Wider linears", fmt::to_string(fmt::join(wide, ", ")));
}

void print_summary(const Program& program) {
  const Manifest& manifest = program.manifest();
  const std::uint64_t per_token = manifest.graph.cache_bytes_per_token();
  print_field("Recipe", format_settings(manifest.recipe.settings()));
  print_field("File size", format_bytes(program.file_bytes()));
  print_field("Bits per weight", fmt::format("{:.2f}", bits_per_weight(manifest.graph)));
  print_activations(manifest);
  print_field("KV cache", fmt::format("{} a token, {} when full", format_bytes(per_token),
                                      format_bytes(per_token * manifest.recipe.max_context)));
  print_field("Vocabulary", std::to_string(manifest.graph.vocabulary()));
  print_field("Tokenizer", program.tokenizer().empty() ? "none" : format_bytes(program.tokenizer().size()));
  print_field("BOS", manifest.bos ? std::to_string(*manifest.bos) : "none");
  print_field("Stop ids", manifest.eos.empty() ? "none" : fmt::to_string(fmt::join(manifest.eos, ", ")));
  if (!manifest.metadata.empty()) print_field("Metadata", manifest.metadata);
  if (!manifest.provenance.empty()) print_field("Made from", format_settings(manifest.provenance));
}

Exit inspect_package(const InspectFlags& flags) {
  const Settings metadata = coreml_metadata(flags.path);
  const std::uint64_t bytes = PackageFolder::size_of(flags.path);
  if (flags.json) {
    print_json({{"path", flags.path}, {"file_bytes", bytes}, {"metadata", metadata}});
  } else {
    print_field("Core ML package", format_bytes(bytes));
    print_field("Metadata", format_settings(metadata));
  }
  return Exit::success;
}

Exit run(const InspectFlags& flags) {
  if (PackageFolder::is_at(flags.path)) return inspect_package(flags);
  const Program program(flags.path);
  if (flags.json) {
    print_json(as_json(flags.path, program));
  } else {
    print_tensors(program.graph());
    print_summary(program);
  }
  return Exit::success;
}

}  // namespace

Command inspect_command() {
  const auto flags = std::make_shared<InspectFlags>();
  return {"inspect",
          "Show a program's recipe, bits per weight, tensors and sizes",
          "assay inspect model.assay",
          {{"FILE", &flags->path, "The exported program", true}, json_option(flags->json)},
          [flags] { return run(*flags); }};
}

}  // namespace assay
