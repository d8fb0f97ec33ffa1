#pragma once

#include <array>
#include <compare>
#include <cstdint>

#include "assay/runtime/program/graph.h"

// What the host gives a shader. shaders/interface.glsl is the other side.
namespace assay::vulkan {

/// Buffers are addressed in words. One holds a quad: four fp32 values.
constexpr std::uint32_t word_bytes = 16;

/// The address of something that is not there.
constexpr std::uint32_t none = 0xffffffff;

constexpr std::uint32_t divide_up(std::uint64_t count, std::uint64_t step) {
  return (count + step - 1) / step;
}

/// Rows in a buffer, one a token or a position.
struct View {
  std::uint32_t start = none;
  std::uint32_t stride = 0;

  View from_row(std::uint32_t row) const { return {start + row * stride, stride}; }
  View from_word(std::uint32_t word) const { return start == none ? *this : View{start + word, stride}; }
};

enum class Shader : std::uint32_t {
  attention,
  elementwise,
  embedding,
  heads,
  matmul,
  matmul_fp16,
  matvec,
  merge,
  norm
};

enum class CacheType : std::uint32_t { fp32, fp16, bf16, int8, int8_static };

/// A shader and its specialization constants, whose ids count from 0 at `local_size`.
struct Kernel {
  Shader shader{};
  std::uint32_t local_size = 0;
  std::uint32_t threads = 0;  ///< The same again. Metal cannot size an array by the first.
  std::uint32_t bits = 0;
  std::uint32_t symmetric = 0;
  std::uint32_t float_type = 0;
  CacheType cache_type{};
  std::uint32_t head_quads = 1;
  std::uint32_t ragged = 0;
  std::uint32_t normalize = 0;
  std::uint32_t sides = 2;
  std::uint32_t lanes = 1;
  std::uint32_t quads = 1;
  std::uint32_t tokens = 1;
  std::uint32_t splits = 1;
  std::uint32_t biased = 0;

  auto operator<=>(const Kernel&) const = default;
};

/// A barrier follows each one.
struct Dispatch {
  /// A target that is no page of the cache.
  static constexpr int logits = -1;

  Op op{};  ///< What a profile counts it as.
  Kernel kernel;
  std::array<std::uint32_t, 3> groups{};
  std::array<std::uint32_t, 32> arguments{};
  int weight_page = 0;
  int target = logits;
};

}  // namespace assay::vulkan
