#pragma once

#include "assay/runtime/backend.h"

namespace assay {

/// The most that this CPU does in a second, on some number of threads.
struct HardwareLimits {
  double read_bytes = 0;        ///< From memory, not cache.
  double float_operations = 0;  ///< A multiply-add counts as two.
  double int8_operations = 0;   ///< With 4-bit weights, where that is faster.
};

std::string describe(const HardwareLimits& limits);

/// Takes about half a second and 512 MiB. 0 threads means default_threads().
HardwareLimits measure_limits(int threads);

/// The least time in which those limits allow one call's linears and attention, by operation: each must both
/// read its weights or cache once and do its arithmetic. A model that fits in cache can beat it.
Profile least_times(const Graph& graph, const HardwareLimits& limits, int position, int tokens);

}  // namespace assay
