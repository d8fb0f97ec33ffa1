#pragma once

#include "assay/backends/qnn/npu_graph.h"
#include "assay/backends/qnn/ports.h"
#include "assay/runtime/program/program.h"

namespace assay::qnn {

/// Spells out the calibrated nodes [begin, end), which are whole blocks, each on its own: the edges are
/// floats, and every step converts and reshapes its operands for itself. passes.h removes what that wastes.
NpuGraph translate(const Graph& graph, const Weights& weights, const Ports& ports, int begin, int end);

}  // namespace assay::qnn
