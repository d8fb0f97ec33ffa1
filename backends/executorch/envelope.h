#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/program/program.h"

namespace assay::pte {

/// All of a .pte but its tensors' bytes.
struct Envelope {
  std::string front;            ///< ExecuTorch's program, and then the head of ours.
  std::vector<Tensor> tensors;  ///< As stored, with offsets from the end of `front`.
  std::string back;
  std::uint64_t file_bytes = 0;
  std::vector<std::string> notes;
};

/// `hashes` identifies each tensor: its shape, its scheme and its bytes.
Envelope make_envelope(Manifest manifest, std::string_view tokenizer, std::vector<std::string> hashes);

}  // namespace assay::pte
