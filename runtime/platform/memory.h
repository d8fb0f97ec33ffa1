#pragma once

#include <cstdint>
#include <optional>

namespace assay {

/// A process's resident memory, in bytes.
struct MemoryUse {
  std::uint64_t peak = 0;         ///< The most that was ever resident, by the kernel's own high-water mark.
  std::uint64_t anonymous = 0;    ///< Heap, stacks and shared memory, now.
  std::uint64_t file_backed = 0;  ///< Mapped files, now. The kernel can drop these when memory is short.

  std::uint64_t resident() const { return anonymous + file_backed; }
};

/// This process's memory. Only the total has a high-water mark, so a peak of either part must be sampled.
MemoryUse memory_use();

/// Another process's memory, or nothing once it has ended.
std::optional<MemoryUse> memory_use(int process);

/// The machine's physical memory, in bytes.
std::uint64_t machine_memory();

}  // namespace assay
