#pragma once

#include "assay/backends/cpu/kernels.h"

namespace assay {

/// Linears on XNNPACK's kernels, and the rest on our vector kernels.
extern const Backend xnnpack_backend;

/// Null when this build has no XNNPACK.
extern const MakeKernels xnnpack_kernels;

/// Whether a quantized kernel can hold the scheme's weights exactly. Others are expanded to fp32 on loading.
bool xnnpack_has_kernel(const Scheme& scheme);

}  // namespace assay
