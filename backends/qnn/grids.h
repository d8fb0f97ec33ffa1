#pragma once

#include <cstddef>
#include <span>

#include "assay/runtime/program/graph.h"

namespace assay::qnn {

/// The finest 16-bit grid that holds zero and both bounds.
Grid covering(float low, float high);

/// A 16-bit grid of the same range, on which every value of `grid` lies exactly.
Grid widened(const Grid& grid);

/// Writes the nearest code of each value, in one or two bytes as the grid has it.
void encode(const Grid& grid, std::span<const float> values, std::byte* codes);
void decode(const Grid& grid, const std::byte* codes, std::span<float> values);

}  // namespace assay::qnn
