#pragma once

#include "assay/backends/executorch/method.h"
#include "assay/backends/executorch/storage.h"

namespace assay::pte {

/// The method `forward` for a graph that fit_to_executorch() has accepted. All that lies between one
/// attention and the next is a single call of the delegate.
Method lower_forward(const Graph& graph, const Recipe& recipe, Storage& storage);

}  // namespace assay::pte
