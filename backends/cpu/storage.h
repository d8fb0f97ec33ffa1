#pragma once

#include <cstddef>
#include <cstdint>

#include "assay/runtime/dtype.h"

namespace assay {

/// An element that kernels can widen to fp32 as they load it.
enum class Storage : std::uint8_t { fp32, fp16, bf16, int8 };

constexpr Storage storage_of(DType type) { return static_cast<Storage>(type); }
constexpr std::size_t size_of(Storage storage) {
  return storage == Storage::int8 ? 1 : size_of(static_cast<DType>(storage));
}

}  // namespace assay
