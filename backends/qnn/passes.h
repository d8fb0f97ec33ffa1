#pragma once

#include <array>
#include <string_view>

#include "assay/backends/qnn/npu_graph.h"

// Each pass removes work from a translated graph, and changes no result.
namespace assay::qnn {

/// Gives the past cache the 8-bit grid of the new keys or values, so that the cache is never requantized.
void annotate_kv(NpuGraph& graph);

/// Lets the consumers that need a value on the same grid share one conversion.
void share_conversions(NpuGraph& graph);

/// Makes the inputs and outputs integers, in place of floats with a conversion each.
void use_integer_edges(NpuGraph& graph);

/// Turns a transpose that moves no data into a reshape, and joins or drops reshapes.
void fold_reshapes(NpuGraph& graph);

struct Pass {
  std::string_view name;
  void (*run)(NpuGraph& graph);
};

/// In the order in which they run.
inline constexpr std::array passes{
    Pass{"KV annotation", annotate_kv}, Pass{"shared conversions", share_conversions},
    Pass{"integer edges", use_integer_edges}, Pass{"folded reshapes", fold_reshapes}};

}  // namespace assay::qnn
