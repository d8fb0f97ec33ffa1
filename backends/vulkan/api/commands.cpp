#include "assay/backends/vulkan/api/commands.h"

#include <algorithm>
#include <iterator>
#include <limits>

#include "assay/runtime/stopwatch.h"

namespace assay::vulkan {
namespace {

// Waking a thread takes a good part of a small model's step, so the host polls this long before it sleeps.
constexpr double polling_seconds = 0.004;

constexpr VkAccessFlags shader_access = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;

}  // namespace

Commands::Commands() {
  const Device& device = Device::get();
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .queueFamilyIndex = device.gpu().queue_family};
  pool_ = {vkCreateCommandPool, pool, "make a command pool"};
  fence_ = {vkCreateFence, VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, "make a fence"};
  const VkCommandBufferAllocateInfo buffer{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = pool_.get(),
                                           .commandBufferCount = 1};
  check(vkAllocateCommandBuffers(device.handle(), &buffer, &commands_), "make a command buffer");
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(vkBeginCommandBuffer(commands_, &begin), "begin recording");
}

Commands::Commands(std::span<const Copy> copies) : Commands() {
  for (const Copy& copy : copies)
    vkCmdCopyBuffer(commands_, copy.from.handle(), copy.to.handle(), 1, &copy.region);
  finish();
}

Commands::Commands(std::span<const Dispatch> dispatches,
                   const std::function<Bindings(const Dispatch&)>& bindings_of, bool timed)
    : Commands() {
  Device& device = Device::get();
  std::vector<Bindings> bindings;
  std::ranges::transform(dispatches, std::back_inserter(bindings), bindings_of);
  const std::vector<VkDescriptorSet> sets = describe(bindings);
  if (timed && device.gpu().timestamp_bits > 0) {
    stamps_ = dispatches.size() + 1;
    const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                     .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                     .queryCount = stamps_};
    queries_ = {vkCreateQueryPool, info, "make timestamps"};
    vkCmdResetQueryPool(commands_, queries_.get(), 0, stamps_);
  }

  stamp(0);
  VkPipelineLayout layout = device.pipeline_layout();
  for (std::uint32_t i = 0; i < dispatches.size(); ++i) {
    const Dispatch& dispatch = dispatches[i];
    if (i > 0) barrier(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, shader_access);
    vkCmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, device.pipeline(dispatch.kernel));
    if (i == 0 || sets[i] != sets[i - 1]) {
      vkCmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &sets[i], 0, nullptr);
    }
    vkCmdPushConstants(commands_, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof dispatch.arguments,
                       dispatch.arguments.data());
    vkCmdDispatch(commands_, dispatch.groups[0], dispatch.groups[1], dispatch.groups[2]);
    stamp(i + 1);
  }
  finish();
  device.save_pipelines();
}

/// A set for each; equal bindings share one.
std::vector<VkDescriptorSet> Commands::describe(std::span<const Bindings> bindings) {
  std::map<Bindings, VkDescriptorSet> distinct;
  for (const Bindings& buffers : bindings) distinct[buffers] = {};
  const std::uint32_t count = std::max<std::size_t>(distinct.size(), 1);
  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  count * std::uint32_t{Bindings().size()}};
  const VkDescriptorPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                        .maxSets = count,
                                        .poolSizeCount = 1,
                                        .pPoolSizes = &size};
  descriptors_ = {vkCreateDescriptorPool, pool, "make a descriptor pool"};

  const Device& device = Device::get();
  VkDescriptorSetLayout layout = device.set_layout();
  const VkDescriptorSetAllocateInfo one{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                        descriptors_.get(), 1, &layout};
  for (auto& [buffers, set] : distinct) {
    check(vkAllocateDescriptorSets(device.handle(), &one, &set), "make a descriptor set");
    for (std::uint32_t binding = 0; binding < buffers.size(); ++binding) {
      const VkDescriptorBufferInfo whole{buffers[binding], 0, VK_WHOLE_SIZE};
      const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = set,
                                       .dstBinding = binding,
                                       .descriptorCount = 1,
                                       .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                       .pBufferInfo = &whole};
      vkUpdateDescriptorSets(device.handle(), 1, &write, 0, nullptr);
    }
  }
  std::vector<VkDescriptorSet> sets;
  for (const Bindings& buffers : bindings) sets.push_back(distinct[buffers]);
  return sets;
}

void Commands::stamp(std::uint32_t query) {
  if (stamps_ > 0)
    vkCmdWriteTimestamp(commands_, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, queries_.get(), query);
}

void Commands::barrier(VkPipelineStageFlags stages, VkAccessFlags accesses) {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, accesses, accesses};
  vkCmdPipelineBarrier(commands_, stages, stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

void Commands::finish() {
  barrier(
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_HOST_BIT,
      shader_access | VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_HOST_READ_BIT);
  check(vkEndCommandBuffer(commands_), "record commands");
}

void Commands::run() {
  Device& device = Device::get();
  VkFence fence = fence_.get();
  check(vkResetFences(device.handle(), 1, &fence), "reset a fence");
  device.submit(commands_, fence);
  // A software driver needs the core.
  const double patience = device.gpu().is_software() ? 0 : polling_seconds;
  const Stopwatch waited;
  while (waited.seconds() < patience && vkGetFenceStatus(device.handle(), fence) == VK_NOT_READY) {
  }
  check(vkWaitForFences(device.handle(), 1, &fence, VK_TRUE, std::numeric_limits<std::uint64_t>::max()),
        "finish its work");
}

std::vector<double> Commands::seconds() const {
  if (stamps_ == 0) return {};
  const Device& device = Device::get();
  std::vector<std::uint64_t> ticks(stamps_);
  check(
      vkGetQueryPoolResults(device.handle(), queries_.get(), 0, stamps_, std::span(ticks).size_bytes(),
                            ticks.data(), sizeof ticks[0], VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
      "read timestamps");
  const std::uint64_t valid = ~std::uint64_t{0} >> (64 - device.gpu().timestamp_bits);
  const double tick_seconds = 1e-9 * device.gpu().properties.limits.timestampPeriod;
  std::vector<double> spans;
  for (std::uint32_t i = 1; i < stamps_; ++i) {
    spans.push_back(static_cast<double>((ticks[i] - ticks[i - 1]) & valid) * tick_seconds);
  }
  return spans;
}

}  // namespace assay::vulkan
