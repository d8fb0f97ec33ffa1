#include "assay/backends/vulkan/engine.h"

#include <algorithm>

#include "assay/backends/vulkan/run/gpu_engine.h"
#include "assay/backends/vulkan/run/self_test.h"

namespace assay::vulkan {
namespace {

// Drivers allow more, but find it harder to place, and some address a buffer with signed 32-bit offsets.
constexpr std::uint64_t largest_page = std::uint64_t{1} << 30;

}  // namespace

std::optional<std::string> missing_gpu() {
  const auto* reason = std::get_if<std::string>(&find_gpu());
  return reason != nullptr ? std::optional(*reason) : std::nullopt;
}

Limits gpu_limits() {
  const Gpu& gpu = Device::get().gpu();
  const VkPhysicalDeviceLimits& limits = gpu.properties.limits;
  // A driver may hand out more than its heaps hold, and then page.
  std::uint64_t heap_bytes = 0;
  for (const VkMemoryHeap& heap : std::span(gpu.memory.memoryHeaps, gpu.memory.memoryHeapCount))
    heap_bytes += heap.size;
  return {.binding_bytes =
              std::min<std::uint64_t>({limits.maxStorageBufferRange, gpu.largest_allocation, largest_page}),
          .memory_bytes = heap_bytes,
          .wide = !gpu.is_software() && limits.maxComputeWorkGroupInvocations >= 256 &&
                  limits.maxComputeWorkGroupSize[0] >= 256,
          .matrix_units = gpu.matrix_units};
}

std::unique_ptr<Engine> load_on_gpu(const Program& program, Limits limits) {
  // Rounding activations to fp16 is part of asking for that dtype, and of no other.
  limits.matrix_units = limits.matrix_units && program.recipe().dtype == DType::fp16;
  auto engine = std::make_unique<GpuEngine>(program.graph(), program, program.recipe().max_context, limits);
  self_test(program.graph(), program, limits);
  return engine;
}

}  // namespace assay::vulkan
