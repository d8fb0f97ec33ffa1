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

ASSAY_INLINE void store_int8(void* to, Ints x) {
  const __m128i shorts =
      _mm_packs_epi32(_mm256_castsi256_si128(as<__m256i>(x)), _mm256_extracti128_si256(as<__m256i>(x), 1));
  _mm_storeu_si64(to, _mm_packs_epi16(shorts, shorts));
}

ASSAY_INLINE Words lookup(Words table, Words index) {
  return as<Words>(_mm256_shuffle_epi8(as<__m256i>(table), as<__m256i>(index)));
}

#ifdef __AVXVNNI__

template <int bits>
struct Dot {
  using Sums = Ints;
  static constexpr bool unsigned_weights = true;
  static constexpr int steps = 8;

  ASSAY_INLINE static Ints add(Ints sums, Words w, Words x) {
    return as<Ints>(_mm256_dpbusd_avx_epi32(as<__m256i>(sums), as<__m256i>(w), as<__m256i>(x)));
  }
  ASSAY_INLINE static Ints widen(Ints sums) { return sums; }
};

#else

/// Stops the compiler from regrouping a chain of sums, which would spill every product to the stack.
ASSAY_INLINE Ints in_order(__m256i sums) {
  asm("" : "+x"(sums));
  return as<Ints>(sums);
}

/// Sums are kept as pairs of int16. They may wrap on the way, as long as the total fits.
template <int bits>
struct Dot {
  using Sums = Shorts;
  static constexpr bool unsigned_weights = true;
  static constexpr int steps = bits <= 5 ? 8 : 256 >> bits;

  ASSAY_INLINE static Ints add(Ints sums, Words w, Words x) {
    return in_order(
        _mm256_add_epi16(as<__m256i>(sums), _mm256_maddubs_epi16(as<__m256i>(w), as<__m256i>(x))));
  }
  ASSAY_INLINE static Ints widen(Ints sums) {
    return as<Ints>(_mm256_madd_epi16(as<__m256i>(sums), _mm256_set1_epi16(1)));
  }
};

/// Two products with unsigned 8-bit codes could saturate, so the weight's sign moves to the input.
template <>
struct Dot<8> {
  static constexpr bool unsigned_weights = false;
  static constexpr int steps = 8;

  ASSAY_INLINE static Ints add(Ints sums, Words w, Words x) {
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(as<__m256i>(w)),
                                               _mm256_sign_epi8(as<__m256i>(x), as<__m256i>(w)));
    return in_order(as<__m256i>(sums + Dot<7>::widen(as<Ints>(pairs))));
  }
  ASSAY_INLINE static Ints widen(Ints sums) { return sums; }
};

#endif

}  // namespace ASSAY_ISA
}  // namespace assay
