#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "assay/runtime/program/program.h"

// A program inside ExecuTorch's file. docs/program-format.md has the specification.
namespace assay {

/// A program's weights start at a multiple of this, and so does a program within another file.
constexpr std::size_t weights_alignment = 4096;

/// How a .pte begins. In one that we wrote, the segments are a whole program of ours.
struct PteHeader {
  std::uint32_t root_offset = 0;
  std::array<char, 4> identifier{'E', 'T', '1', '2'};
  std::array<char, 4> extension{'e', 'h', '0', '0'};
  std::uint32_t extension_bytes = 32;  ///< From `extension` to the end of this header.
  std::uint64_t program_bytes = 0;
  std::uint64_t segments_offset = 0;
  std::uint64_t segment_bytes = 0;
};

/// As serialize_head(), for a manifest whose tensors the caller has placed within `weight_bytes`.
std::string encode_head(const Manifest& manifest, std::string_view tokenizer, std::uint64_t weight_bytes);

}  // namespace assay
