// Stands in for the back end in a build that lacks what it needs.
#include "assay/backends/coreml/coreml.h"

namespace assay {

constexpr Backend coreml_backend{
    .name = "coreml",
    .unsupported = [](const Recipe&) -> std::optional<std::string> {
      return "this build has no Core ML; run scripts/install_coreml.sh, and build again";
    },
};

}  // namespace assay
