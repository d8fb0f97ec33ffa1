#pragma once

// The primitives of lanes.h for AVX-512.
namespace assay {
inline namespace ASSAY_ISA {

// The zero-masking forms compile to the same instructions, and spare GCC 12 a false warning in its own
// header.
constexpr __mmask16 all_lanes = 0xffff;

ASSAY_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
ASSAY_INLINE Floats min(Floats a, Floats b) { return _mm512_maskz_min_ps(all_lanes, a, b); }
ASSAY_INLINE Floats max(Floats a, Floats b) { return _mm512_maskz_max_ps(all_lanes, a, b); }
ASSAY_INLINE Floats load_fp16(const void* from) {
  return _mm512_maskz_cvtph_ps(all_lanes, load<__m256i>(from));
}
ASSAY_INLINE Words load_uint16(const void* from) {
  return as<Words>(_mm512_maskz_cvtepu16_epi32(all_lanes, load<__m256i>(from)));
}
ASSAY_INLINE Ints load_int8(const void* from) {
  return as<Ints>(_mm512_maskz_cvtepi8_epi32(all_lanes, load<__m128i>(from)));
}

}  // namespace ASSAY_ISA
}  // namespace assay
