#include "assay/backends/vulkan/api/shaders.h"

namespace assay::vulkan {
namespace {

constexpr std::uint32_t attention[] = {
#include "attention.spv.inc"
};
constexpr std::uint32_t elementwise[] = {
#include "elementwise.spv.inc"
};
constexpr std::uint32_t embedding[] = {
#include "embedding.spv.inc"
};
constexpr std::uint32_t heads[] = {
#include "heads.spv.inc"
};
constexpr std::uint32_t matmul[] = {
#include "matmul.spv.inc"
};
constexpr std::uint32_t matmul_fp16[] = {
#include "matmul_fp16.spv.inc"
};
constexpr std::uint32_t matvec[] = {
#include "matvec.spv.inc"
};
constexpr std::uint32_t merge[] = {
#include "merge.spv.inc"
};
constexpr std::uint32_t norm[] = {
#include "norm.spv.inc"
};

}  // namespace

std::span<const std::uint32_t> code_of(Shader shader) {
  constexpr std::span<const std::uint32_t> all[] = {attention,   elementwise, embedding, heads, matmul,
                                                    matmul_fp16, matvec,      merge,     norm};
  return all[static_cast<std::size_t>(shader)];
}

}  // namespace assay::vulkan
