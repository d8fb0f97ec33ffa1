#pragma once

#include "assay/backends/cpu/kernels.h"

namespace assay {

/// The reference: plain loops that run any program, whichever back end it was exported for.
extern const Backend portable_backend;

std::unique_ptr<Kernels> portable_kernels(ThreadPool& pool);

}  // namespace assay
