#pragma once

#include "assay/backends/vulkan/plan/limits.h"
#include "assay/runtime/program/program.h"

namespace assay::vulkan {

/// Some drivers miscompile a shader and say nothing. This multiplies a few of the program's own rows in each
/// of its schemes, in both forms of a linear, and throws std::runtime_error unless the CPU gets the same.
void self_test(const Graph& graph, const Weights& weights, const Limits& limits);

}  // namespace assay::vulkan
