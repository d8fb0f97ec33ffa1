#pragma once

#include <vector>

#include "assay/backends/vulkan/api/buffer.h"
#include "assay/backends/vulkan/plan/schedule.h"
#include "assay/runtime/backend.h"

namespace assay::vulkan {

/// A graph's buffers on the device. All but the weights grow as passes need them to.
class Storage {
 public:
  /// Uploads the weights, and releases them on the host.
  Storage(const PlacedGraph& placed, const Weights& weights, int context);

  const CacheLayout& cache() const { return cache_; }
  std::uint64_t peak_bytes() const { return account_.peak; }

  /// Changes whenever a buffer is replaced, which makes recorded commands useless.
  int generation() const { return generation_; }

  /// Makes room for that many positions, and keeps the first `kept`. On failure, the cache is as it was.
  void reserve_cache(int positions, int kept);

  void reserve(const Pass& pass, const Schedule& schedule);
  Bindings bindings_of(const Dispatch& dispatch) const;

  void write_call(std::span<const Token> tokens, int position) const;
  void read_logits(Rows rows) const;

  /// A copy of the buffer of values that the host can read.
  Buffer download_values();

 private:
  std::vector<Buffer> allocate(const Pages& pages);
  void upload_weights(const Weights& weights);
  void grow(Buffer& buffer, std::uint64_t bytes, Access access);
  CallLayout call_layout(int tokens) const;

  const PlacedGraph& placed_;
  int context_;
  MemoryAccount account_;
  CacheLayout cache_;
  std::vector<Buffer> weight_pages_;
  std::vector<Buffer> cache_pages_;
  Buffer call_;
  Buffer values_;
  Buffer logits_;
  int generation_ = 0;
};

/// Copies rows out of a buffer that the host can read.
void read_rows(const Buffer& buffer, View view, Rows rows);

}  // namespace assay::vulkan
