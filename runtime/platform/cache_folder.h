#pragma once

#include <filesystem>

namespace assay {

/// $ASSAY_CACHE, else assay/ in $XDG_CACHE_HOME or ~/.cache. It may not exist yet.
std::filesystem::path cache_folder();

/// Where the install scripts put optional parts. It is no cache that may be emptied, so it ignores
/// ASSAY_CACHE. Empty when there is no home folder.
std::filesystem::path tools_folder();

}  // namespace assay
