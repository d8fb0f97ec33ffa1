#pragma once

#include <filesystem>

namespace assay {

/// $ASSAY_CACHE, else assay/ in $XDG_CACHE_HOME or ~/.cache. It may not exist yet.
std::filesystem::path cache_folder();

}  // namespace assay
