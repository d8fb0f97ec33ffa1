#pragma once

#include <cstdint>

namespace assay {

using Token = std::int32_t;

}  // namespace assay
