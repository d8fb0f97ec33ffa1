#include "assay/runtime/dtype.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace assay {
namespace {

std::uint32_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }
float float_of(std::uint32_t bits) { return std::bit_cast<float>(bits); }

// Moving the fields into place and multiplying by the difference of the biases also normalizes subnormals.
float from_fp16(std::uint32_t half) {
  const std::uint32_t magnitude = half & 0x7fffU;
  const std::uint32_t special = magnitude >= 0x7c00U ? 0x7f800000U : 0;
  return float_of(bits_of(float_of(magnitude << 13) * 0x1p112F) | special | (half & 0x8000U) << 16);
}

std::uint16_t to_fp16(float value) {
  const std::uint32_t sign = bits_of(value) >> 16 & 0x8000U;
  const std::uint32_t magnitude = bits_of(value) & 0x7fffffffU;
  const std::uint32_t normal = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1)) >> 13;
  // Floats near 0.5 are spaced like fp16's subnormals, so the addition does the rounding.
  const std::uint32_t subnormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
  // A mask rather than a branch, so that loops over this vectorize.
  const std::uint32_t is_small = magnitude < bits_of(0x1p-14F) ? ~0U : 0;
  const std::uint32_t special = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  return sign | (magnitude >= bits_of(0x1p16F) ? special : (subnormal & is_small) | (normal & ~is_small));
}

float from_bf16(std::uint32_t half) { return float_of(half << 16); }

std::uint16_t to_bf16(float value) {
  const std::uint32_t bits = bits_of(value);
  return std::isnan(value) ? 0x7fc0U : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
}

template <float (*convert)(std::uint32_t)>
void widen_halves(const std::byte* stored, std::span<float> values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::uint16_t half = 0;
    std::memcpy(&half, stored + 2 * i, 2);
    values[i] = convert(half);
  }
}

template <std::uint16_t (*convert)(float)>
void narrow_halves(std::span<const float> values, std::byte* stored) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint16_t half = convert(values[i]);
    std::memcpy(stored + 2 * i, &half, 2);
  }
}

}  // namespace

std::string_view name_of(DType type) {
  return std::array{"fp32", "fp16", "bf16"}.at(static_cast<std::size_t>(type));
}

void widen(DType type, const std::byte* stored, std::span<float> values) {
  if (values.empty()) return;
  if (type == DType::fp32) std::memcpy(values.data(), stored, values.size_bytes());
  if (type == DType::fp16) widen_halves<from_fp16>(stored, values);
  if (type == DType::bf16) widen_halves<from_bf16>(stored, values);
}

void narrow(DType type, std::span<const float> values, std::byte* stored) {
  if (values.empty()) return;
  if (type == DType::fp32) std::memcpy(stored, values.data(), values.size_bytes());
  if (type == DType::fp16) narrow_halves<to_fp16>(values, stored);
  if (type == DType::bf16) narrow_halves<to_bf16>(values, stored);
}

float round_to(DType type, float value) {
  if (type == DType::fp32) return value;
  return type == DType::fp16 ? from_fp16(to_fp16(value)) : from_bf16(to_bf16(value));
}

}  // namespace assay
