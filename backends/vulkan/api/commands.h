#pragma once

#include <functional>
#include <span>
#include <vector>

#include "assay/backends/vulkan/api/buffer.h"

namespace assay::vulkan {

struct Copy {
  const Buffer& from;
  const Buffer& to;
  VkBufferCopy region;
};

/// A command buffer, recorded once and run any number of times. Its buffers must outlive it.
class Commands {
 public:
  explicit Commands(std::span<const Copy> copies);

  /// With `timed`, the GPU notes when each dispatch ends, if it can.
  Commands(std::span<const Dispatch> dispatches, const std::function<Bindings(const Dispatch&)>& bindings_of,
           bool timed);

  /// Submits it and waits. Its writes are then visible to the host and to later commands.
  void run();

  /// How long each dispatch of the last run took. Empty unless it was timed.
  std::vector<double> seconds() const;

 private:
  Commands();
  std::vector<VkDescriptorSet> describe(std::span<const Bindings> bindings);
  void stamp(std::uint32_t query);
  void barrier(VkPipelineStageFlags stages, VkAccessFlags accesses);
  void finish();

  Owned<VkDescriptorPool, &vkDestroyDescriptorPool> descriptors_;
  Owned<VkQueryPool, &vkDestroyQueryPool> queries_;
  Owned<VkCommandPool, &vkDestroyCommandPool> pool_;
  Owned<VkFence, &vkDestroyFence> fence_;
  VkCommandBuffer commands_{};
  std::uint32_t stamps_ = 0;
};

}  // namespace assay::vulkan
