#pragma once

#include <vector>

#include "assay/backends/vulkan/plan/cache_layout.h"
#include "assay/backends/vulkan/plan/limits.h"
#include "assay/backends/vulkan/plan/pass.h"
#include "assay/backends/vulkan/plan/weight_layout.h"

namespace assay::vulkan {

/// A graph, and all that is decided about it on loading.
struct PlacedGraph {
  /// Throws InputError, naming the node or tensor, if the shaders cannot run it.
  PlacedGraph(const Graph& source, const Weights& weights, const Limits& device_limits);

  const Graph& graph;
  Limits limits;
  Plan plan;
  WeightLayout layout;
  std::vector<float> frequencies;  ///< Of RoPE.
};

/// The dispatches of one pass.
struct Schedule {
  std::vector<Dispatch> dispatches;
  std::vector<std::size_t> block_ends;  ///< How many dispatches have run by the end of each block.

  /// By node, valid until the next block starts. The last is in the buffer of logits; a fused node has none.
  std::vector<View> values;
  std::uint64_t value_bytes = 0;
};

Schedule make_schedule(const PlacedGraph& placed, const CacheLayout& cache, const Pass& pass);

/// In the buffer of logits.
std::uint64_t logit_row_bytes(const Graph& graph);

}  // namespace assay::vulkan
