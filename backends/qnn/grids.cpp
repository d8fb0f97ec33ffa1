#include "assay/backends/qnn/grids.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace assay::qnn {
namespace {

template <class Code>
void encode_as(const Grid& grid, std::span<const float> values, Code* codes) {
  const auto last = static_cast<float>((1 << grid.bits) - 1);
  std::ranges::transform(values, codes, [&](float value) {
    const float code = std::nearbyint(value / grid.scale) + static_cast<float>(grid.zero_point);
    return static_cast<Code>(std::clamp(code, 0.0F, last));
  });
}

template <class Code>
void decode_as(const Grid& grid, const Code* codes, std::span<float> values) {
  std::transform(codes, codes + values.size(), values.begin(),
                 [&](int code) { return grid.scale * static_cast<float>(code - grid.zero_point); });
}

}  // namespace

Grid covering(float low, float high) {
  constexpr float least_range = 1e-6F;
  low = std::min(low, 0.0F);
  high = std::max(high, 0.0F);
  // One code is spare, because moving zero onto a code shifts the others by up to a step.
  const float scale = std::max(high - low, least_range) / 65534;
  return {16, scale, static_cast<int>(std::ceil(-low / scale))};
}

Grid widened(const Grid& grid) {
  return grid.bits == 16 ? grid : Grid{16, grid.scale / 256, grid.zero_point * 256};
}

void encode(const Grid& grid, std::span<const float> values, std::byte* codes) {
  if (grid.bits == 8) return encode_as(grid, values, reinterpret_cast<std::uint8_t*>(codes));
  encode_as(grid, values, reinterpret_cast<std::uint16_t*>(codes));
}

void decode(const Grid& grid, const std::byte* codes, std::span<float> values) {
  if (grid.bits == 8) return decode_as(grid, reinterpret_cast<const std::uint8_t*>(codes), values);
  decode_as(grid, reinterpret_cast<const std::uint16_t*>(codes), values);
}

}  // namespace assay::qnn
