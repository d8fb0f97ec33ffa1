#pragma once

// The primitives of lanes.h for AVX2.
namespace assay {
inline namespace ASSAY_ISA {

ASSAY_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
ASSAY_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
ASSAY_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
ASSAY_INLINE Floats load_fp16(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
ASSAY_INLINE Words load_uint16(const void* from) {
  return as<Words>(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}
ASSAY_INLINE Ints load_int8(const void* from) { return as<Ints>(_mm256_cvtepi8_epi32(_mm_loadu_si64(from))); }

}  // namespace ASSAY_ISA
}  // namespace assay
