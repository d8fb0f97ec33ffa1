#pragma once

#include <span>
#include <string>
#include <vector>

#include "assay/runtime/program/graph.h"

namespace assay::qnn {

/// In burst mode the CPU polls for a shard's result this long. Then it sleeps, and its clock drops.
constexpr double polling_window_ms = 10;

/// Whole blocks, compiled into a graph of their own.
struct Shard {
  int begin = 0;  ///< Its nodes are [begin, end).
  int end = 0;
  std::string blocks;  ///< Such as "layer 8 to head".
  double expected_ms = 0;
};

/// Cuts `costs` into `count` runs, none empty, so that the costliest is as cheap as can be. Gives their ends.
std::vector<int> balanced_ends(std::span<const double> costs, int count);

/// Cuts all but the embedding, which the CPU looks up, as the resolved recipe's num_sharding says. Times come
/// from its shard_times where it has any, and otherwise from a model of the chip. Throws InputError when the
/// graph cannot be cut so.
std::vector<Shard> plan_shards(const Graph& graph, const Recipe& recipe);

}  // namespace assay::qnn
