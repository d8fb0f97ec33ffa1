#pragma once

#include "assay/runtime/backend.h"

namespace assay {

extern const Backend vulkan_backend;

}  // namespace assay
