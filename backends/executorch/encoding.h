#pragma once

#include <span>
#include <string>

#include "assay/backends/executorch/method.h"
#include "assay/backends/executorch/storage.h"

namespace assay::pte {

/// The start of a .pte: ExecuTorch's program, padded to where its segments begin. Those are a program of
/// ours: a head of `head_bytes`, and then the storage.
std::string encode_program(std::span<const Method> methods, const Storage& storage, std::uint64_t head_bytes);

}  // namespace assay::pte
