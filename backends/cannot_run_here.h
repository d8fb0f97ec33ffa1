#pragma once

#include "assay/runtime/error.h"

namespace assay {

/// Thrown on loading a sound program that only other hardware can run. A cell is then skipped, not failed.
class CannotRunHere : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace assay
