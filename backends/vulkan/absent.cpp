// Built in place of the engine when there are no Vulkan headers or no shader compiler.
#include <stdexcept>

#include "assay/backends/vulkan/engine.h"

namespace assay::vulkan {

std::optional<std::string> missing_gpu() {
  return "this build has no Vulkan; run scripts/install_vulkan.sh, and build again";
}

Limits gpu_limits() { return {}; }

std::unique_ptr<Engine> load_on_gpu(const Program& /*program*/, Limits /*limits*/) {
  throw std::runtime_error(*missing_gpu());
}

}  // namespace assay::vulkan
