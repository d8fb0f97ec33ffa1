#include "assay/backends/vulkan/api/buffer.h"

#include <algorithm>
#include <new>

namespace assay::vulkan {
namespace {

/// The kinds of memory that will do, the best first. Vulkan promises that every device has the last.
std::vector<VkMemoryPropertyFlags> choices_for(Access access) {
  constexpr VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkMemoryPropertyFlags mapped =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  if (access == Access::device) return {local};
  return {mapped | (access == Access::host_writes ? local : VkFlags{VK_MEMORY_PROPERTY_HOST_CACHED_BIT}),
          mapped};
}

}  // namespace

Buffer::Buffer(MemoryAccount& account, std::uint64_t bytes, Access access) : bytes_(bytes) {
  const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                .size = bytes,
                                .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                         VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  buffer_ = {vkCreateBuffer, info, "make a buffer"};
  VkDevice device = Device::get().handle();
  VkMemoryRequirements needs{};
  vkGetBufferMemoryRequirements(device, handle(), &needs);

  if (needs.size > account.limit - account.used) throw std::bad_alloc();
  allocate(needs, access);
  account.used += needs.size;
  account.peak = std::max(account.peak, account.used);
  charge_ = {&account, {needs.size}};

  check(vkBindBufferMemory(device, handle(), memory_.get(), 0), "bind a buffer");
  if (access == Access::device) return;
  check(vkMapMemory(device, memory_.get(), 0, VK_WHOLE_SIZE, 0, &mapped_), "map a buffer");
}

void Buffer::allocate(const VkMemoryRequirements& needs, Access access) {
  const VkPhysicalDeviceMemoryProperties& memory = Device::get().gpu().memory;
  for (const VkMemoryPropertyFlags wanted : choices_for(access)) {
    for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      const auto [flags, heap] = memory.memoryTypes[type];
      if ((needs.memoryTypeBits >> type & 1) == 0 || (flags & wanted) != wanted) continue;
      if (needs.size > memory.memoryHeaps[heap].size) continue;
      try {
        const VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, type};
        memory_ = {vkAllocateMemory, info, "allocate memory"};
        return;
      } catch (const std::bad_alloc&) {
        break;
      }
    }
  }
  throw std::bad_alloc();
}

}  // namespace assay::vulkan
