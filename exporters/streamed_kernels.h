#pragma once

#include "assay/backends/cpu/kernels.h"
#include "assay/exporters/checkpoint/checkpoint.h"

namespace assay {

/// Float kernels whose linears read the checkpoint on every run, a few rows at a time. They hold no matrix,
/// and suit a pass over few tokens. The checkpoint and the pool must outlive them.
std::unique_ptr<Kernels> streamed_kernels(const Checkpoint& checkpoint, ThreadPool& pool);

}  // namespace assay
