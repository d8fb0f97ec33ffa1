#pragma once

#include "assay/runtime/backend.h"

namespace assay {

/// Runs the whole graph on a GPU. Exporting needs neither a driver nor a build with Vulkan.
extern const Backend vulkan_backend;

}  // namespace assay
