#include "assay/backends/cpu/kv_cache.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "assay/runtime/program/layout.h"

namespace assay {
namespace {

constexpr int tile = HeadCache::tile;
constexpr float largest_fp16 = 65504;

std::byte* key_at(const HeadCache& head, std::size_t position) {
  return head.keys.elements +
         (position / tile * tile * head.head_dim + position % tile) * size_of(head.storage);
}

std::byte* value_at(const HeadCache& head, std::size_t position) {
  return head.values.elements + position * head.padded_dim * size_of(head.storage);
}

std::byte to_int8(float value) {
  // Adding and removing 1.5 * 2^23 rounds to the nearest integer without a library call.
  const float clamped = std::min(127.0F, std::max(-127.0F, value));
  return static_cast<std::byte>(static_cast<int>(clamped + 0x1.8p23F - 0x1.8p23F));
}

void encode_int8(const CachePlane& plane, int position, std::span<const float> row, std::byte* elements) {
  if (plane.channel_scales != nullptr) {
    for (std::size_t i = 0; i < row.size(); ++i) elements[i] = to_int8(row[i] / plane.channel_scales[i]);
    return;
  }
  float largest = 1e-30F;
  for (const float value : row) largest = std::max(largest, std::abs(value));
  plane.token_scales[position] = largest / 127;
  for (std::size_t i = 0; i < row.size(); ++i) elements[i] = to_int8(row[i] * (127 / largest));
}

void encode(Storage storage, const CachePlane& plane, int position, std::span<const float> row,
            std::byte* elements) {
  if (storage == Storage::int8) {
    encode_int8(plane, position, row, elements);
  } else if (storage == Storage::fp16) {
    std::array<float, largest_head> finite;
    std::ranges::transform(row, finite.begin(),
                           [](float x) { return std::clamp(x, -largest_fp16, largest_fp16); });
    narrow(DType::fp16, {finite.data(), row.size()}, elements);
  } else {
    narrow(static_cast<DType>(storage), row, elements);
  }
}

template <std::size_t size>
void scatter(const std::byte* from, int count, std::byte* to) {
  for (int i = 0; i < count; ++i) std::memcpy(to + i * tile * size, from + i * size, size);
}

void decode(Storage storage, const CachePlane& plane, int position, const std::byte* elements, int stride,
            std::span<float> row) {
  for (std::size_t i = 0; i < row.size(); ++i) {
    const std::byte* element = elements + i * stride * size_of(storage);
    if (storage == Storage::int8) {
      const float scale =
          plane.channel_scales != nullptr ? plane.channel_scales[i] : plane.token_scales[position];
      row[i] = scale * static_cast<float>(static_cast<std::int8_t>(*element));
    } else {
      widen(static_cast<DType>(storage), element, row.subspan(i, 1));
    }
  }
}

}  // namespace

KvCache::KvCache(Shape shape, KvMode mode, DType float_type, const float* key_scales,
                 const float* value_scales)
    : shape_(shape) {
  const bool is_int8 = mode == KvMode::int8 || mode == KvMode::int8_static;
  const Storage storage =
      is_int8 ? Storage::int8 : storage_of(mode == KvMode::off ? DType::fp32 : float_type);
  const int padded_dim = static_cast<int>(round_up(shape.head_dim, tile));
  const std::size_t positions = round_up(shape.capacity, tile);
  const std::size_t element_bytes = round_up(positions * padded_dim * size_of(storage), tensor_alignment);
  const std::size_t plane_bytes = element_bytes + (mode == KvMode::int8 ? positions * sizeof(float) : 0);
  memory_ = Mapping(2 * plane_bytes * shape.heads);

  for (int head = 0; head < shape.heads; ++head) {
    const auto plane = [&](std::size_t index, const float* scales) {
      const std::size_t start = (2 * head + index) * plane_bytes;
      return CachePlane{memory_.data() + start,
                        mode == KvMode::int8 ? memory_.as<float>(start + element_bytes) : nullptr,
                        mode == KvMode::int8_static ? scales + head * shape.head_dim : nullptr};
    };
    heads_.push_back({storage, shape.head_dim, padded_dim, plane(0, key_scales), plane(1, value_scales)});
  }
}

void KvCache::store(int head, int position, std::span<const float> keys, std::span<const float> values) {
  const HeadCache& cache = heads_[head];
  const std::size_t dim = shape_.head_dim;
  encode(cache.storage, cache.values, position, values.subspan(head * dim, dim), value_at(cache, position));

  std::array<std::byte, largest_head * sizeof(float)> key;
  encode(cache.storage, cache.keys, position, keys.subspan(head * dim, dim), key.data());
  const std::size_t size = size_of(cache.storage);
  (size == 4   ? scatter<4>
   : size == 2 ? scatter<2>
               : scatter<1>)(key.data(), shape_.head_dim, key_at(cache, position));
}

void KvCache::read_key(int head, int position, std::span<float> key) const {
  const HeadCache& cache = heads_[head];
  decode(cache.storage, cache.keys, position, key_at(cache, position), tile, key);
}

void KvCache::read_value(int head, int position, std::span<float> value) const {
  const HeadCache& cache = heads_[head];
  decode(cache.storage, cache.values, position, value_at(cache, position), 1, value);
}

}  // namespace assay
