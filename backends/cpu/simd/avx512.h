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
ASSAY_INLINE void store_int8(void* to, Ints x) {
  store(to, _mm512_maskz_cvtepi32_epi8(all_lanes, as<__m512i>(x)), 4);
}

ASSAY_INLINE Words lookup(Words table, Words index) {
  return as<Words>(_mm512_shuffle_epi8(as<__m512i>(table), as<__m512i>(index)));
}

template <int bits>
struct Dot {
  using Sums = Ints;
  static constexpr bool unsigned_weights = true;
  static constexpr int steps = 8;

  ASSAY_INLINE static Ints add(Ints sums, Words w, Words x) {
    return as<Ints>(_mm512_dpbusd_epi32(as<__m512i>(sums), as<__m512i>(w), as<__m512i>(x)));
  }
  ASSAY_INLINE static Ints widen(Ints sums) { return sums; }
};

}  // namespace ASSAY_ISA
}  // namespace assay
