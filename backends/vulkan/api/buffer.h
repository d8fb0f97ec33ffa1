#pragma once

#include <cstddef>
#include <memory>

#include "assay/backends/vulkan/api/device.h"

namespace assay::vulkan {

/// Counts the memory of one engine's buffers.
struct MemoryAccount {
  std::uint64_t limit = 0;
  std::uint64_t used = 0;
  std::uint64_t peak = 0;
};

enum class Access : std::uint8_t {
  device,       ///< By the GPU alone.
  host_writes,  ///< Small, and read by many dispatches, so on the GPU where the host can reach it there.
  host_reads,   ///< In the host's caches.
};

/// A storage buffer with memory of its own.
class Buffer {
 public:
  Buffer() = default;

  /// Throws std::bad_alloc when the device or the account has no room. The account must outlive the buffer.
  Buffer(MemoryAccount& account, std::uint64_t bytes, Access access);

  VkBuffer handle() const { return buffer_.get(); }
  std::uint64_t bytes() const { return bytes_; }

  /// Null for Access::device.
  std::byte* data() const { return static_cast<std::byte*>(mapped_); }

 private:
  struct Refund {
    std::uint64_t bytes;
    void operator()(MemoryAccount* account) const { account->used -= bytes; }
  };

  void allocate(const VkMemoryRequirements& needs, Access access);

  std::unique_ptr<MemoryAccount, Refund> charge_{nullptr, {}};
  Owned<VkDeviceMemory, &vkFreeMemory> memory_;
  Owned<VkBuffer, &vkDestroyBuffer> buffer_;
  std::uint64_t bytes_ = 0;
  void* mapped_ = nullptr;
};

}  // namespace assay::vulkan
