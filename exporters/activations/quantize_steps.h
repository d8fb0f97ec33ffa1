#pragma once

#include "assay/exporters/activations/ranges.h"
#include "assay/runtime/program/graph.h"

namespace assay {

/// Rounds every value of a float graph to a grid, as a target that computes in integers must:
///  - Each operation is followed by a quantize node, named after it with ".quantized", of 16 bits.
///  - With 8-bit activations, a linear takes 8 bits and gives 8, unless it is the head, or one of the two is
///    too uneven for so few. It then takes and gives 16.
///  - Attention takes its keys and values from symmetric 8-bit grids. Its own grid bounds its scaled scores.
///  - An operation that needs 8 bits of a 16-bit value reads a further quantize node, which is its own.
/// Linears that read one value stay side by side. Throws InputError when a value has no range.
void add_quantize_steps(Graph& graph, const Recipe& recipe, const Ranges& ranges);

}  // namespace assay
