// Stands in for the back end in a build that lacks what it needs.
#include "assay/backends/qnn/qnn.h"

namespace assay {

constexpr Backend qnn_backend{
    .name = "qnn",
    .unsupported = [](const Recipe&) -> std::optional<std::string> {
      return "this build has no QNN; run scripts/install_qnn.sh, and build again";
    },
};

}  // namespace assay
