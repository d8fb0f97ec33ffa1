#pragma once

// The primitives of lanes.h for any CPU, such as an x86 older than AVX2.
namespace assay {
inline namespace ASSAY_ISA {

ASSAY_INLINE Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }
ASSAY_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }
ASSAY_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }

ASSAY_INLINE Words load_uint16(const void* from) {
  using Halves [[gnu::vector_size(2 * lanes)]] = std::uint16_t;
  return __builtin_convertvector(load<Halves>(from), Words);
}

ASSAY_INLINE Ints load_int8(const void* from) {
  using Bytes [[gnu::vector_size(lanes)]] = std::int8_t;
  return __builtin_convertvector(load<Bytes>(from), Ints);
}

/// For finite values, which are all that programs and caches hold.
ASSAY_INLINE Floats load_fp16(const void* from) {
  const Words half = load_uint16(from);
  return as<Floats>((half & 0x7fff) << 13 | (half & 0x8000) << 16) * 0x1p112F;
}

}  // namespace ASSAY_ISA
}  // namespace assay
