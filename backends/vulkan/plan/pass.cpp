#include "assay/backends/vulkan/plan/pass.h"

#include <cmath>
#include <cstring>

namespace assay::vulkan {

CallLayout::CallLayout(int tokens, int pairs)
    : turns{ids + divide_up(tokens, 4), divide_up(pairs, 2)},
      bytes(std::uint64_t{turns.from_row(tokens).start} * word_bytes) {}

void CallLayout::write(std::span<const Token> tokens, int position, std::span<const float> frequencies,
                       std::byte* buffer) const {
  std::memcpy(buffer, &position, sizeof position);
  std::memcpy(buffer + ids * word_bytes, tokens.data(), tokens.size_bytes());
  // A GPU's sine is specified only within a turn of zero, so the host computes these.
  for (int token = 0; token < std::ssize(tokens); ++token) {
    auto* row = reinterpret_cast<float*>(buffer + turns.from_row(token).start * word_bytes);
    for (std::size_t i = 0; i < frequencies.size(); ++i) {
      const float angle = static_cast<float>(position + token) * frequencies[i];
      row[i] = std::cos(angle);
      row[frequencies.size() + i] = std::sin(angle);
    }
  }
}

}  // namespace assay::vulkan
