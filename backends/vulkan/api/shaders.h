#pragma once

#include <span>

#include "assay/backends/vulkan/plan/dispatch.h"

namespace assay::vulkan {

/// Its SPIR-V, which the build compiles from shaders/.
std::span<const std::uint32_t> code_of(Shader shader);

}  // namespace assay::vulkan
