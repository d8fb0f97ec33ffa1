#pragma once

#include <optional>
#include <string>

#include "assay/runtime/program/graph.h"

namespace assay::vulkan {

/// Why the shaders cannot multiply by weights of this scheme, if they cannot.
std::optional<std::string> unsupported_scheme(const Scheme& scheme);

/// Throws InputError, naming the node, unless the shaders can run the graph.
void require_supported(const Graph& graph);

/// The size of every head of a supported graph; 0 if it has none.
int head_dim_of(const Graph& graph);

}  // namespace assay::vulkan
