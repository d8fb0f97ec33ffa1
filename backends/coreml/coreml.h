#pragma once

#include "assay/runtime/backend.h"

namespace assay {

extern const Backend coreml_backend;

}  // namespace assay
