#include "assay/backends/vulkan/api/pipeline_file.h"

#include <fmt/format.h>

#include "assay/runtime/hash.h"
#include "assay/runtime/platform/cache_folder.h"
#include "assay/runtime/platform/file.h"

namespace assay::vulkan {
namespace {

// Drivers drop nothing from a cache, so one that has gathered this many old shaders is begun again.
constexpr std::size_t largest_file = std::size_t{64} << 20;

std::filesystem::path path_for(const Gpu& gpu) {
  const VkPhysicalDeviceProperties& device = gpu.properties;
  return cache_folder() / "vulkan" /
         fmt::format("{:x}-{:x}-{:02x}.pipelines", device.vendorID, device.deviceID,
                     fmt::join(device.pipelineCacheUUID, ""));
}

}  // namespace

std::string read_pipeline_file(const Gpu& gpu) {
  try {
    const std::string file = read_file(path_for(gpu), largest_file);
    std::string data = file.substr(file.find('\n') + 1);
    return file.starts_with(hash_of(data) + '\n') ? data : "";
  } catch (const std::exception&) {
    return {};
  }
}

void write_pipeline_file(const Gpu& gpu, std::string_view data) {
  try {
    std::filesystem::create_directories(path_for(gpu).parent_path());
    write_file(path_for(gpu), fmt::format("{}\n{}", hash_of(data), data));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next run compiles again.
  }
}

}  // namespace assay::vulkan
