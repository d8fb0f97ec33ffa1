#pragma once

#include "assay/backends/coreml/function.h"
#include "assay/backends/coreml/ios.h"
#include "assay/backends/coreml/weight_file.h"
#include "assay/runtime/progress.h"

namespace assay::mil {

/// The program as one function for prompts and steps alike. Each tensor goes to `weights` once, when it is
/// first needed. docs/coreml.md gives the inputs and outputs.
Function translate(const Program& program, const Ios& ios, WeightFile& weights, const Progress& progress);

}  // namespace assay::mil
