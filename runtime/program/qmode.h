#pragma once

#include <string>

#include "assay/runtime/program/scheme.h"

namespace assay {

/// What a qmode's name stands for.
struct Qmode {
  Scheme weights;       ///< Of the linear layers.
  int static_bits = 0;  ///< 8 or 16 when activations are rounded to calibrated ranges.
};

/// Throws InputError, listing the names, when there is none such.
Qmode parse_qmode(const std::string& name, int group);

}  // namespace assay
