#pragma once

#include "assay/backends/cpu/isa.h"
#include "assay/backends/cpu/workspace.h"
#include "assay/exporters/algebra/algebra_ops.h"

namespace assay {

inline const AlgebraOps& algebra() {
  static const auto ops = compiled_for<AlgebraOps>(chosen_isa());
  return ops;
}

/// Lays out `channels`, which the caller has padded, of `tokens` values each.
inline PackedTokens room_for(std::size_t channels, int tokens, Workspace& room) {
  const int pairs = (tokens + 1) / 2;
  auto* words = room.reserve<std::uint32_t>(channels * (pairs + 1));
  return {words, reinterpret_cast<float*>(words + channels * pairs), pairs};
}

}  // namespace assay
