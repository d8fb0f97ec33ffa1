#pragma once

#include <functional>
#include <string_view>

namespace assay {

/// Told, on the calling thread, what share of a stage is done, from 0 to 1. May be empty.
using Progress = std::function<void(std::string_view stage, double done)>;

}  // namespace assay
