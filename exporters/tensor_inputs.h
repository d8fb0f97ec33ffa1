#pragma once

#include <vector>

#include "assay/exporters/calibration/calibration.h"
#include "assay/exporters/quantization/encoder.h"
#include "assay/runtime/program/program.h"

namespace assay {

/// Where each of the manifest's tensors comes from and how it is rounded, in their order. The checkpoint and
/// the calibration, which may be null, must outlive the result.
std::vector<TensorInput> gather_inputs(const Checkpoint& checkpoint, const Manifest& manifest,
                                       const Calibration* calibration);

}  // namespace assay
