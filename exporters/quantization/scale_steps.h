#pragma once

#include "assay/exporters/quantization/rounding.h"

namespace assay {

/// Takes rows that were rounded with free scales, and rounds them again so that each scale is exactly 1 to
/// Scheme::scale_steps times its row's unit, and the largest is the last of those.
void step_scales(const Scheme& scheme, Algorithm algorithm, std::span<const float> weights,
                 std::span<const float> importance, CodeRows& rows);

}  // namespace assay
