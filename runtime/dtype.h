#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace assay {

/// How a float is stored. Arithmetic is always fp32.
enum class DType : std::uint8_t { fp32, fp16, bf16 };

constexpr std::size_t size_of(DType type) { return type == DType::fp32 ? 4 : 2; }
std::string_view name_of(DType type);

/// Reads `values.size()` stored floats, which need not be aligned.
void widen(DType type, const std::byte* stored, std::span<float> values);

/// Stores `values`, rounding to nearest even. What the type cannot hold becomes infinite.
void narrow(DType type, std::span<const float> values, std::byte* stored);

/// The value that storing and reading back gives.
float round_to(DType type, float value);

}  // namespace assay
