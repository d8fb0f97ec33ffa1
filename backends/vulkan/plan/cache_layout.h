#pragma once

#include <map>
#include <vector>

#include "assay/backends/vulkan/plan/pages.h"

namespace assay::vulkan {

/// The keys and values of some of an attention's KV heads: all of them, if they fit one binding.
struct Segment {
  int first_head = 0;
  int heads = 0;
  std::uint32_t head_words = 0;
  int page = 0;
  View rows;  ///< One a position: the key heads, then the value heads.
};

/// Where the KV cache lies on the device. shaders/cache.glsl has the format of a head.
class CacheLayout {
 public:
  /// With room for `capacity` of the `context` positions. Layouts that differ only in capacity have the same
  /// segments at other addresses. Throws CannotRunHere when the context of even one head exceeds a binding.
  CacheLayout(const Graph& graph, int context, int capacity, std::uint64_t binding_bytes);

  CacheType type() const { return type_; }
  int capacity() const { return capacity_; }
  const Pages& pages() const { return pages_; }

  /// By attention node.
  const std::map<int, std::vector<Segment>>& segments() const { return segments_; }

 private:
  CacheType type_;
  int capacity_;
  Pages pages_;
  std::map<int, std::vector<Segment>> segments_;
};

}  // namespace assay::vulkan
