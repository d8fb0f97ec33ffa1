#pragma once

#include <map>
#include <span>
#include <vector>

#include "assay/backends/cpu/thread_pool.h"
#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/runtime/program/graph.h"
#include "assay/runtime/progress.h"

namespace assay {

/// Coarse enough to measure, and fine enough that errors still add up.
inline Scheme probe_scheme() { return {.bits = 4, .group = 64, .signed_scales = true}; }

/// What rounding one matrix costs the model.
struct Sensitivity {
  double kl = 0;                   ///< From the float model, with it alone rounded to probe_scheme().
  std::vector<float> mean_square;  ///< Of each of its inputs. Empty for a table that is only looked up.
};

/// By tensor, for each of matrices_of(graph), from a few hundred tokens of the sequences.
///
/// Running to the logits for each matrix would take a pass for each. So each is run only to the end of its
/// block. The errors of a band of layers go on to the logits together, and the KL that they cause there is
/// shared out by how large each was. It holds one block's weights at a time.
std::map<int, Sensitivity> measure_sensitivity(const Checkpoint& checkpoint, const Graph& graph,
                                               std::span<const std::vector<Token>> sequences,
                                               ThreadPool& pool, const Progress& progress);

}  // namespace assay
