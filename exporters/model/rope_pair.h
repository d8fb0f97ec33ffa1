#pragma once

#include <cmath>
#include <cstddef>
#include <span>

namespace assay {

/// The most that RoPE can turn into a channel, given each channel's largest magnitude: its pair's length.
inline float rope_pair_reach(std::span<const float> largest, std::size_t channel, std::size_t head_dim) {
  const std::size_t partner = channel / head_dim * head_dim + (channel + head_dim / 2) % head_dim;
  return std::hypot(largest[channel], largest[partner]);
}

}  // namespace assay
