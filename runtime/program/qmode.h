#pragma once

#include <string>
#include <vector>

#include "assay/runtime/program/scheme.h"

namespace assay {

/// The multiples of a row's scale that Qualcomm's NPU has for a block. It takes more, and gives garbage.
constexpr int block_scale_steps = 16;

/// What a qmode's name stands for.
struct Qmode {
  Scheme weights;       ///< Of the linear layers.
  int static_bits = 0;  ///< 8 or 16 when activations are rounded to calibrated ranges.
};

/// Every name that parse_qmode() takes.
std::vector<std::string> qmode_names();

/// Throws InputError, listing the names, when there is none such.
Qmode parse_qmode(const std::string& name, int group);

}  // namespace assay
