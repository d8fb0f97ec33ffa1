#include "assay/exporters/transforms/transforms.h"

#include "assay/backends/backends.h"
#include "assay/exporters/model/neighbours.h"

namespace assay {
namespace {

void rotate_output(EditedCheckpoint& model, const Node& linear) {
  const Graph& graph = model.graph();
  model.rotate_columns(graph.tensors[linear.tensors[0]]);
  if (linear.tensors.size() > 1) model.rotate_rows(graph.tensors[linear.tensors[1]]);
}

/// Without its gain, a norm gives the same whether it comes before a rotation or after.
void rotate_through_norm(EditedCheckpoint& model, int norm) {
  const Graph& graph = model.graph();
  const Tensor& gain = graph.tensors[graph.nodes[norm].tensors[0]];
  std::vector<float> factors(gain.columns);
  model.read(gain.name, 0, factors);
  model.fill_with_ones(gain);
  for (const Tensor* matrix : matrices_reading(graph, norm)) {
    model.scale_columns(*matrix, factors);
    model.rotate_rows(*matrix);
  }
}

}  // namespace

bool rotates_residual(const Recipe& recipe) {
  // A residual stream in floats has no need of it, and is better off with its head still tied.
  return recipe.static_bits() > 0 && recipe.option("transforms") == "all" &&
         find_backend(recipe.backend).has_wide_steps;
}

std::unique_ptr<Checkpoint> transform_for(const Recipe& recipe, const Checkpoint& checkpoint,
                                          const Calibration& calibration) {
  const bool rotated = rotates_residual(recipe);
  auto model = std::make_unique<EditedCheckpoint>(checkpoint, rotated);
  if (recipe.option("transforms") == "none") return model;
  smooth_keys_and_values(*model, calibration);
  if (recipe.static_bits() == 8) smooth_swiglus(*model, calibration);
  if (rotated) {
    rotate_residual(*model);
  } else {
    smooth_norms(*model, calibration);
  }
  return model;
}

void rotate_residual(EditedCheckpoint& model) {
  const Graph& graph = model.graph();
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (node.op == Op::embedding) model.rotate_rows(graph.tensors[node.tensors[0]]);
    if (node.op == Op::add) rotate_output(model, graph.nodes[node.inputs[1]]);
    if (normalizes_residual(graph, node)) rotate_through_norm(model, index);
  }
}

}  // namespace assay
