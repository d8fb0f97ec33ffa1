#pragma once

#include "assay/runtime/backend.h"

namespace assay {

extern const Backend qnn_backend;

}  // namespace assay
