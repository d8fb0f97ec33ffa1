#pragma once

#include <string_view>

#include "assay/exporters/checkpoint/model_config.h"

namespace assay {

/// The settings for the SHAPE of "random:SHAPE": a known model's name, sizes such as "width=512,layers=4", or
/// a name followed by the sizes to change. Throws InputError, listing the choices, for anything else.
ModelConfig parse_random_shape(std::string_view shape);

}  // namespace assay
