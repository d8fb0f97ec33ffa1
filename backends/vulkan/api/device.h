#pragma once

#include <map>
#include <mutex>
#include <utility>

#include "assay/backends/vulkan/api/driver.h"
#include "assay/backends/vulkan/plan/dispatch.h"

namespace assay::vulkan {

/// The shaders' storage buffers, in the order of their bindings: call, values, weights and target.
using Bindings = std::array<VkBuffer, 4>;

/// The chosen GPU, opened, with its queue and pipelines. Any thread may use it.
class Device {
 public:
  /// Opened on first use, and never closed. Throws std::runtime_error if there is no GPU.
  static Device& get();

  const Gpu& gpu() const { return gpu_; }
  VkDevice handle() const { return handle_; }
  VkDescriptorSetLayout set_layout() const { return set_layout_; }
  VkPipelineLayout pipeline_layout() const { return pipeline_layout_; }

  /// Compiled once in a process, or taken from the pipeline cache.
  VkPipeline pipeline(const Kernel& kernel);

  /// Keeps what has been compiled for later runs.
  void save_pipelines();

  void submit(VkCommandBuffer commands, VkFence fence);

 private:
  explicit Device(const Gpu& gpu);
  void create_layouts();
  VkPipeline compile(const Kernel& kernel) const;

  const Gpu& gpu_;
  VkDevice handle_{};
  VkQueue queue_{};
  VkDescriptorSetLayout set_layout_{};
  VkPipelineLayout pipeline_layout_{};
  VkPipelineCache cache_{};
  std::mutex mutex_;
  std::map<Kernel, VkPipeline> pipelines_;
  std::size_t saved_bytes_ = 0;
};

/// Destroys an object of the device with the function that `*destroy` points to.
template <class Handle, auto* destroy>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Owned& operator=(Owned&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Owned() {
    if (handle_ != Handle{}) (*destroy)(Device::get().handle(), handle_, nullptr);
  }

  /// Calls one of Vulkan's vkCreate functions.
  template <class Create, class Info>
  Owned(Create create, const Info& info, std::string_view action) : Owned() {
    check(create(Device::get().handle(), &info, nullptr, &handle_), action);
  }

  Handle get() const { return handle_; }

 private:
  Handle handle_{};
};

}  // namespace assay::vulkan
