#pragma once

#include "assay/backends/cpu/isa.h"
#include "assay/backends/cpu/kernels.h"

namespace assay {

/// Our own kernels, which compute straight from the mapped file.
extern const Backend native_backend;

std::unique_ptr<Kernels> native_kernels(ThreadPool& pool, Isa isa = chosen_isa());

}  // namespace assay
