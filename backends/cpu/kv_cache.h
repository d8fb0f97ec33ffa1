#pragma once

#include <span>
#include <vector>

#include "assay/backends/cpu/storage.h"
#include "assay/runtime/platform/mapping.h"
#include "assay/runtime/program/recipe.h"

namespace assay {

/// Keys or values of one head. An element stands for itself times its token's and its channel's scale.
struct CachePlane {
  std::byte* elements;
  float* token_scales;          ///< Null unless the cache is KvMode::int8.
  const float* channel_scales;  ///< Null unless the cache is KvMode::int8_static.
};

/// One KV head, laid out so that both of attention's products run along contiguous memory:
///   keys    [position / tile][channel][position % tile]
///   values  [position][channel], each row padded to a multiple of the tile
struct HeadCache {
  static constexpr int tile = 32;

  Storage storage;
  int head_dim;
  int padded_dim;
  CachePlane keys;
  CachePlane values;
};

/// One attention's keys and values. Only the positions in use are resident.
class KvCache {
 public:
  struct Shape {
    int heads;
    int head_dim;
    int capacity;
  };

  /// The scales, one for each channel of each head, are for KvMode::int8_static, and must outlive the cache.
  KvCache(Shape shape, KvMode mode, DType float_type, const float* key_scales = nullptr,
          const float* value_scales = nullptr);

  const Shape& shape() const { return shape_; }
  const HeadCache& head(int index) const { return heads_[index]; }

  /// Takes one head's part of a token's keys and values.
  void store(int head, int position, std::span<const float> keys, std::span<const float> values);

  void read_key(int head, int position, std::span<float> key) const;
  void read_value(int head, int position, std::span<float> value) const;

 private:
  Shape shape_;
  Mapping memory_;
  std::vector<HeadCache> heads_;
};

}  // namespace assay
