#pragma once

#include "assay/runtime/backend.h"

namespace assay::qnn {

/// Loads a packaged program on the NPU or its emulator. Throws CannotRunHere when only a real NPU can run it.
std::unique_ptr<Engine> load(const Program& program, int threads);

}  // namespace assay::qnn
