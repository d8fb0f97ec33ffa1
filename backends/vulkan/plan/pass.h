#pragma once

#include <compare>
#include <span>

#include "assay/backends/vulkan/plan/dispatch.h"
#include "assay/runtime/token.h"

namespace assay::vulkan {

/// The shape of one submission. Its commands hold for any ids, and any position within its reach.
struct Pass {
  int tokens = 0;
  int logit_rows = 0;
  int reach = 0;      ///< No token lies at or past this position.
  bool fused = true;  ///< Otherwise every node's value is written, for a tap.

  auto operator<=>(const Pass&) const = default;
};

/// The buffer that the host fills before each submission.
struct CallLayout {
  /// `pairs` is the number of RoPE frequencies.
  CallLayout(int tokens, int pairs);

  /// Writes the first position, the ids, and each token's cosines and sines.
  void write(std::span<const Token> tokens, int position, std::span<const float> frequencies,
             std::byte* buffer) const;

  static constexpr std::uint32_t ids = 1;
  View turns;
  std::uint64_t bytes;
};

}  // namespace assay::vulkan
