#pragma once

#include "assay/backends/vulkan/plan/limits.h"
#include "assay/runtime/backend.h"

// The first call of any of these loads the Vulkan loader and the drivers.
namespace assay::vulkan {

/// Why no GPU can be used, and how to get one. The other functions need one.
std::optional<std::string> missing_gpu();

Limits gpu_limits();

/// `limits` may be lower than the GPU's. Running out of device memory, now or later, throws std::bad_alloc.
std::unique_ptr<Engine> load_on_gpu(const Program& program, Limits limits);

}  // namespace assay::vulkan
