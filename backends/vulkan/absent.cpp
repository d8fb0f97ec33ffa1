// Stands in for the back end in a build that lacks what it needs.
#include "assay/backends/vulkan/vulkan.h"

namespace assay {

constexpr Backend vulkan_backend{
    .name = "vulkan",
    .unsupported = [](const Recipe&) -> std::optional<std::string> {
      return "this build has no Vulkan; run scripts/install_vulkan.sh, and build again";
    },
};

}  // namespace assay
