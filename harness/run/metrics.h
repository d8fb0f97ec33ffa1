#pragma once

#include <string>

#include "assay/harness/protocol/messages.h"
#include "assay/results/metric.h"

namespace assay {

/// How long a launch's first slice took. It is kept apart from the samples.
constexpr const char* warmup_metric = "warmup_ms";

/// The declaration of a metric that a worker gave: Assay's own, else the one in the worker's reply to open,
/// else a plain number of which less is better.
Metric declared_metric(const std::string& name, const Reply& opened);

}  // namespace assay
