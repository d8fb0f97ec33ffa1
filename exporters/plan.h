#pragma once

#include "assay/exporters/budget/precision.h"
#include "assay/exporters/export.h"

namespace assay {

/// export.h's plan_export(), with the schemes that a size target has chosen for some tensors.
Manifest plan_export(const ModelConfig& config, const Recipe& recipe, const Schemes& chosen);

}  // namespace assay
