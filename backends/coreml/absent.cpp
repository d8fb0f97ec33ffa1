// Stands in for the back end in a build that lacks what it needs.
#include "assay/backends/coreml/coreml.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

constexpr const char* absence = "this build has no Core ML; run scripts/install_coreml.sh, and build again";

}  // namespace

constexpr Backend coreml_backend{
    .name = "coreml",
    .unsupported = [](const Recipe&) -> std::optional<std::string> { return absence; },
    .has_wide_steps = false,
};

Settings coreml_metadata(const std::filesystem::path& package) {
  throw InputError("{}: {}", package.string(), absence);
}

}  // namespace assay
