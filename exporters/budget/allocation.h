#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace assay {

/// One way to store a tensor.
struct Offer {
  std::uint64_t bytes = 0;
  double loss = 0;
};

/// Picks one offer for each tensor, for little loss in all within `bytes`. It starts from the smallest, and
/// keeps buying whatever removes the most loss for each byte. When even the smallest do not fit, it gives
/// those.
std::vector<std::size_t> allocate(std::span<const std::vector<Offer>> offers, std::uint64_t bytes);

}  // namespace assay
