#pragma once

#include <memory>

#include "assay/backends/cpu/kernels.h"
#include "assay/runtime/backend.h"

namespace assay {

/// A whole program on the CPU executor, with its own threads.
std::unique_ptr<Engine> load_on_cpu(const Program& program, int threads, MakeKernels make_kernels);

}  // namespace assay
