#pragma once

#include <string>
#include <string_view>

#include "assay/backends/vulkan/api/driver.h"

// A driver's pipeline cache, kept in Assay's cache folder. It only saves time, so neither function fails.
namespace assay::vulkan {

/// Empty if there is none for this GPU and driver, or it is damaged: drivers trust what they are given.
std::string read_pipeline_file(const Gpu& gpu);

void write_pipeline_file(const Gpu& gpu, std::string_view data);

}  // namespace assay::vulkan
