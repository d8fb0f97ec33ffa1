#pragma once

#include <volk.h>

#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace assay::vulkan {

/// A physical device that can run the shaders.
struct Gpu {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  std::string driver;
  std::uint64_t largest_allocation = 0;
  std::uint32_t queue_family = 0;
  std::uint32_t timestamp_bits = 0;
  bool matrix_units = false;            ///< It can run shaders/matmul_fp16.comp.
  std::vector<const char*> extensions;  ///< Those that it must be opened with.

  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
};

/// The features that matrix units need, chained to be asked about or switched on.
struct MatrixFeatures {
  MatrixFeatures() = default;
  MatrixFeatures(const MatrixFeatures&) = delete;
  MatrixFeatures& operator=(const MatrixFeatures&) = delete;

  VkPhysicalDeviceVulkanMemoryModelFeatures memory_model{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES, nullptr, VK_TRUE};
  VkPhysicalDeviceShaderFloat16Int8Features fp16{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES, &memory_model, VK_TRUE};
  VkPhysicalDeviceCooperativeMatrixFeaturesNV matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_NV, &fp16, VK_TRUE};
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &matrices};
};

/// The best GPU whose name holds $ASSAY_VULKAN_DEVICE, or why there is none. The search is made once.
const std::variant<Gpu, std::string>& find_gpu();

/// Throws std::bad_alloc if memory ran out, and std::runtime_error on any other failure. With
/// $ASSAY_VULKAN_VALIDATE set, anything that the validation layers have said since the last check is a
/// failure.
void check(VkResult result, std::string_view action);

}  // namespace assay::vulkan
