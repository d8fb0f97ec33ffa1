#pragma once

#include "assay/backends/cpu/kernels.h"

namespace assay {

/// Linears on XNNPACK's kernels, and the rest on our vector kernels.
extern const Backend xnnpack_backend;

/// Null when this build has no XNNPACK.
extern const MakeKernels xnnpack_kernels;

/// Whether a quantized kernel can hold the scheme's weights exactly. Others are expanded to fp32 on loading.
bool xnnpack_has_kernel(const Scheme& scheme);

/// Why XNNPACK cannot multiply by weights of this kind as they are, whatever their scales; or nothing.
std::optional<std::string> xnnpack_missing_kernel(const Scheme& scheme);

/// The levels of 8-bit codes that are stored as signed bytes, as a .pte's are.
std::vector<std::int8_t> twos_complement_levels();

}  // namespace assay
