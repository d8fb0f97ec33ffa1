#include "assay/backends/vulkan/api/driver.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <utility>

#include "assay/runtime/platform/environment.h"

namespace assay::vulkan {
namespace {

constexpr std::string_view advice = "install your GPU's Vulkan driver, or run scripts/install_vulkan.sh";

// MoltenVK is listed, and opened, only for programs that name these.
constexpr const char* portability_enumeration = "VK_KHR_portability_enumeration";
constexpr const char* portability_subset = "VK_KHR_portability_subset";

std::mutex complaints_mutex;
std::string complaints;

/// Calls one of Vulkan's enumerations for its length, and again for its items.
template <class Item, class Enumerate, class... Arguments>
std::vector<Item> list(const Item& blank, Enumerate enumerate, Arguments... arguments) {
  std::uint32_t count = 0;
  enumerate(arguments..., &count, nullptr);
  std::vector<Item> items(count, blank);
  if (count > 0) enumerate(arguments..., &count, items.data());
  return items;
}

bool offers(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions,
                             [&](const auto& extension) { return extension.extensionName == name; });
}

VKAPI_ATTR VkBool32 VKAPI_CALL note_complaint(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                              VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                                              const VkDebugUtilsMessengerCallbackDataEXT* data,
                                              void* /*user*/) {
  const std::scoped_lock lock(complaints_mutex);
  complaints += fmt::format("\n{}", data->pMessage);
  return VK_FALSE;
}

void listen_to_validation(VkInstance instance) {
  const VkDebugUtilsMessengerCreateInfoEXT info{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity =
          VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType =
          VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
      .pfnUserCallback = note_complaint};
  VkDebugUtilsMessengerEXT messenger{};
  check(vkCreateDebugUtilsMessengerEXT(instance, &info, nullptr, &messenger), "listen to validation");
}

VkResult create_instance(bool validate, VkInstance& instance) {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "Assay",
                                      .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  std::vector<const char*> extensions;
  if (offers(list(VkExtensionProperties{}, vkEnumerateInstanceExtensionProperties, nullptr),
             portability_enumeration)) {
    extensions.push_back(portability_enumeration);
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  }
  const char* const layer = "VK_LAYER_KHRONOS_validation";
  const auto hazards = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT features{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                         .enabledValidationFeatureCount = 1,
                                         .pEnabledValidationFeatures = &hazards};
  if (validate) {
    extensions.push_back(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
    extensions.push_back(VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME);
    info.pNext = &features;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &layer;
  }
  info.enabledExtensionCount = extensions.size();
  info.ppEnabledExtensionNames = extensions.data();
  return vkCreateInstance(&info, nullptr, &instance);
}

bool has_matrix_units(VkPhysicalDevice handle) {
  VkPhysicalDeviceSubgroupProperties subgroups{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &subgroups};
  vkGetPhysicalDeviceProperties2(handle, &properties);
  MatrixFeatures features;
  vkGetPhysicalDeviceFeatures2(handle, &features.all);
  const bool fits =
      subgroups.subgroupSize == 32 && properties.properties.limits.maxComputeSharedMemorySize >= 32768;
  if (!fits || !features.memory_model.vulkanMemoryModel || !features.fp16.shaderFloat16 ||
      !features.matrices.cooperativeMatrix) {
    return false;
  }

  const auto shapes =
      list(VkCooperativeMatrixPropertiesNV{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_NV},
           vkGetPhysicalDeviceCooperativeMatrixPropertiesNV, handle);
  return std::ranges::any_of(shapes, [](const VkCooperativeMatrixPropertiesNV& shape) {
    return shape.MSize == 16 && shape.NSize == 16 && shape.KSize == 16 &&
           shape.scope == VK_SCOPE_SUBGROUP_NV && shape.AType == VK_COMPONENT_TYPE_FLOAT16_NV &&
           shape.BType == shape.AType && shape.CType == VK_COMPONENT_TYPE_FLOAT32_NV &&
           shape.DType == shape.CType;
  });
}

/// Each vendor packs driverVersion in its own way, so the driver's words are better where it has any.
std::string describe_driver(const Gpu& gpu, const std::vector<VkExtensionProperties>& offered) {
  VkPhysicalDeviceDriverProperties driver{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &driver};
  if (offers(offered, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME))
    vkGetPhysicalDeviceProperties2(gpu.handle, &all);
  return driver.driverInfo[0] != '\0' ? driver.driverInfo
                                      : fmt::format("{:#x}", gpu.properties.driverVersion);
}

void choose_extensions(Gpu& gpu, const std::vector<VkExtensionProperties>& offered) {
  if (offers(offered, portability_subset)) gpu.extensions.push_back(portability_subset);
  const std::array for_matrices{VK_NV_COOPERATIVE_MATRIX_EXTENSION_NAME,
                                VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME,
                                VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME};
  gpu.matrix_units =
      std::ranges::all_of(for_matrices, [&](const char* name) { return offers(offered, name); }) &&
      has_matrix_units(gpu.handle);
  if (gpu.matrix_units) gpu.extensions.insert(gpu.extensions.end(), for_matrices.begin(), for_matrices.end());
}

std::optional<Gpu> examine(VkPhysicalDevice handle) {
  Gpu gpu{handle};
  vkGetPhysicalDeviceProperties(handle, &gpu.properties);
  const auto families = list(VkQueueFamilyProperties{}, vkGetPhysicalDeviceQueueFamilyProperties, handle);
  const auto find_family = [&](VkQueueFlags heeded) {
    return std::ranges::find(families, VK_QUEUE_COMPUTE_BIT,
                             [&](const auto& family) { return family.queueFlags & heeded; });
  };
  // One that cannot draw does not hold up the display.
  auto family = find_family(VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT);
  if (family == families.end()) family = find_family(VK_QUEUE_COMPUTE_BIT);
  if (gpu.properties.apiVersion < VK_API_VERSION_1_1 || family == families.end()) return std::nullopt;
  gpu.queue_family = family - families.begin();
  gpu.timestamp_bits = family->timestampValidBits;

  vkGetPhysicalDeviceMemoryProperties(handle, &gpu.memory);
  VkPhysicalDeviceMaintenance3Properties sizes{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes};
  vkGetPhysicalDeviceProperties2(handle, &all);
  gpu.largest_allocation = sizes.maxMemoryAllocationSize;
  const auto offered = list(VkExtensionProperties{}, vkEnumerateDeviceExtensionProperties, handle, nullptr);
  gpu.driver = describe_driver(gpu, offered);
  choose_extensions(gpu, offered);
  return gpu;
}

std::ptrdiff_t rank(const Gpu& gpu) {
  constexpr std::array best_first{VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
                                  VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
                                  VK_PHYSICAL_DEVICE_TYPE_OTHER};
  return std::ranges::find(best_first, gpu.properties.deviceType) - best_first.begin();
}

std::variant<Gpu, std::string> choose(VkInstance instance) {
  const std::string wanted = environment("ASSAY_VULKAN_DEVICE");
  std::vector<std::string> names;
  std::optional<Gpu> best;
  for (VkPhysicalDevice handle : list(VkPhysicalDevice{}, vkEnumeratePhysicalDevices, instance)) {
    const std::optional<Gpu> gpu = examine(handle);
    if (!gpu) continue;
    const bool matches = names.emplace_back(gpu->properties.deviceName).find(wanted) != std::string::npos;
    if (matches && (!best || rank(*gpu) < rank(*best))) best = gpu;
  }
  if (best) return *best;
  if (names.empty()) return fmt::format("no device has Vulkan 1.1; {}", advice);
  return fmt::format("ASSAY_VULKAN_DEVICE is '{}', and the devices are {}", wanted, fmt::join(names, "; "));
}

std::variant<Gpu, std::string> search() {
  if (volkInitialize() != VK_SUCCESS) return fmt::format("there is no Vulkan loader; {}", advice);
  const bool validate = !environment("ASSAY_VULKAN_VALIDATE").empty();
  // It lasts as long as the process: some drivers cannot be called once its exit has begun.
  VkInstance instance{};
  const VkResult result = create_instance(validate, instance);
  if (result == VK_ERROR_LAYER_NOT_PRESENT) {
    return "ASSAY_VULKAN_VALIDATE is set, and there are no validation layers; run scripts/install_vulkan.sh";
  }
  if (result != VK_SUCCESS) return fmt::format("there is no working Vulkan driver; {}", advice);
  volkLoadInstance(instance);
  if (validate) listen_to_validation(instance);
  return choose(instance);
}

}  // namespace

const std::variant<Gpu, std::string>& find_gpu() {
  static const auto found = search();
  return found;
}

void check(VkResult result, std::string_view action) {
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY)
    throw std::bad_alloc();
  if (result == VK_ERROR_DEVICE_LOST) throw std::runtime_error("the GPU stopped responding, and was reset");
  if (result < VK_SUCCESS) {
    throw std::runtime_error(
        fmt::format("Vulkan could not {}: VkResult {}", action, static_cast<int>(result)));
  }
  const std::scoped_lock lock(complaints_mutex);
  if (!complaints.empty())
    throw std::runtime_error("Vulkan's validation failed:" + std::exchange(complaints, {}));
}

}  // namespace assay::vulkan
