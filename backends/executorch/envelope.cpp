#include "assay/backends/executorch/envelope.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "assay/backends/executorch/encoding.h"
#include "assay/backends/executorch/forward.h"
#include "assay/backends/executorch/metadata.h"
#include "assay/backends/xnnpack/xnnpack.h"
#include "assay/runtime/program/container.h"

namespace assay::pte {
namespace {

std::vector<std::string> narrowed_groups(const Manifest& manifest) {
  const Recipe& recipe = manifest.recipe;
  const Graph& graph = manifest.graph;
  const Tensor& table = graph.tensors[graph.nodes.front().tensors[0]];
  std::set<std::string> notes;
  for (const Tensor& tensor : graph.tensors) {
    const int asked = &tensor == &table ? recipe.embedding_group : recipe.group_size;
    if (tensor.scheme.group > 0 && asked > 0 && tensor.columns % asked != 0) {
      notes.insert(fmt::format("groups of {} do not divide rows of {}, which get groups of {}", asked,
                               tensor.columns, tensor.scheme.group));
    }
  }
  return {notes.begin(), notes.end()};
}

}  // namespace

Envelope make_envelope(Manifest manifest, std::string_view tokenizer, std::vector<std::string> hashes) {
  Envelope envelope{.notes = narrowed_groups(manifest)};
  for (Tensor& tensor : manifest.graph.tensors) {
    if (tensor.scheme.bits == 8) tensor.scheme.levels = twos_complement_levels();
  }
  Storage storage(manifest.graph, std::move(hashes));
  std::vector<Method> methods = metadata_methods(manifest, envelope.notes);
  methods.insert(methods.begin(), lower_forward(manifest.graph, manifest.recipe, storage));

  const std::string head = encode_head(manifest, tokenizer, storage.bytes());
  envelope.front = encode_program(methods, storage, head.size()) + head;
  envelope.tensors = manifest.graph.tensors;
  envelope.back = storage.additions();
  envelope.file_bytes = envelope.front.size() + storage.bytes();
  return envelope;
}

}  // namespace assay::pte
