#include "assay/backends/vulkan/api/device.h"

#include <cstddef>
#include <stdexcept>

#include "assay/backends/vulkan/api/pipeline_file.h"
#include "assay/backends/vulkan/api/shaders.h"

namespace assay::vulkan {
namespace {

constexpr std::size_t constant_bytes = sizeof(Kernel) - offsetof(Kernel, local_size);

const Gpu& require_gpu() {
  if (const auto* reason = std::get_if<std::string>(&find_gpu())) throw std::runtime_error(*reason);
  return std::get<Gpu>(find_gpu());
}

}  // namespace

Device& Device::get() {
  static auto* const device = new Device(require_gpu());
  return *device;
}

Device::Device(const Gpu& gpu) : gpu_(gpu) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = gpu.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const MatrixFeatures features;
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = gpu.matrix_units ? &features.all : nullptr,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = static_cast<std::uint32_t>(gpu.extensions.size()),
                                .ppEnabledExtensionNames = gpu.extensions.data()};
  check(vkCreateDevice(gpu.handle, &info, nullptr, &handle_), "open the GPU");
  volkLoadDevice(handle_);
  vkGetDeviceQueue(handle_, gpu.queue_family, 0, &queue_);
  create_layouts();

  const std::string saved = read_pipeline_file(gpu);
  const VkPipelineCacheCreateInfo cache{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                        .initialDataSize = saved.size(),
                                        .pInitialData = saved.data()};
  check(vkCreatePipelineCache(handle_, &cache, nullptr, &cache_), "make a pipeline cache");
  saved_bytes_ = saved.size();
}

void Device::create_layouts() {
  std::array<VkDescriptorSetLayoutBinding, Bindings().size()> bindings{};
  for (std::uint32_t i = 0; i < bindings.size(); ++i) {
    bindings[i] = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  }
  const VkDescriptorSetLayoutCreateInfo set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                            .bindingCount = bindings.size(),
                                            .pBindings = bindings.data()};
  check(vkCreateDescriptorSetLayout(handle_, &set, nullptr, &set_layout_), "lay out bindings");

  const VkPushConstantRange arguments{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Dispatch::arguments)};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .setLayoutCount = 1,
                                          .pSetLayouts = &set_layout_,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &arguments};
  check(vkCreatePipelineLayout(handle_, &layout, nullptr, &pipeline_layout_), "lay out pipelines");
}

VkPipeline Device::pipeline(const Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  VkPipeline& pipeline = pipelines_[kernel];
  if (pipeline == VkPipeline{}) pipeline = compile(kernel);
  return pipeline;
}

VkPipeline Device::compile(const Kernel& kernel) const {
  const std::span code = code_of(kernel.shader);
  const VkShaderModuleCreateInfo source{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = code.size_bytes(),
                                        .pCode = code.data()};
  const Owned<VkShaderModule, &vkDestroyShaderModule> module(vkCreateShaderModule, source, "load a shader");

  std::array<VkSpecializationMapEntry, constant_bytes / 4> entries{};
  for (std::uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, 4 * id, 4};
  const VkSpecializationInfo constants{entries.size(), entries.data(), constant_bytes, &kernel.local_size};
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = pipeline_layout_};
  VkPipeline pipeline{};
  check(vkCreateComputePipelines(handle_, cache_, 1, &info, nullptr, &pipeline), "compile a shader");
  return pipeline;
}

void Device::save_pipelines() {
  const std::scoped_lock lock(mutex_);
  std::size_t size = 0;
  check(vkGetPipelineCacheData(handle_, cache_, &size, nullptr), "read the pipeline cache");
  if (std::exchange(saved_bytes_, size) == size) return;
  std::string data(size, 0);
  check(vkGetPipelineCacheData(handle_, cache_, &size, data.data()), "read the pipeline cache");
  write_pipeline_file(gpu_, std::string_view(data).substr(0, size));
}

void Device::submit(VkCommandBuffer commands, VkFence fence) {
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  const std::scoped_lock lock(mutex_);
  check(vkQueueSubmit(queue_, 1, &info, fence), "submit work");
}

}  // namespace assay::vulkan
