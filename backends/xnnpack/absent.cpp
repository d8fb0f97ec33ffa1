// Built in place of kernels.cpp when there is no XNNPACK.
#include "assay/backends/xnnpack/xnnpack.h"

namespace assay {

constexpr MakeKernels xnnpack_kernels = nullptr;

}  // namespace assay
