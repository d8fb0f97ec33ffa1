#pragma once

// The primitives of lanes.h for any CPU, such as an x86 older than AVX2.
namespace assay {
inline namespace ASSAY_ISA {

using FewBytes [[gnu::vector_size(lanes)]] = std::int8_t;

ASSAY_INLINE Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }
ASSAY_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }
ASSAY_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }

ASSAY_INLINE Words load_uint16(const void* from) {
  using Halves [[gnu::vector_size(2 * lanes)]] = std::uint16_t;
  return __builtin_convertvector(load<Halves>(from), Words);
}

ASSAY_INLINE Ints load_int8(const void* from) { return __builtin_convertvector(load<FewBytes>(from), Ints); }

ASSAY_INLINE void store_int8(void* to, Ints x) { store(to, __builtin_convertvector(x, FewBytes), 1); }

/// For finite values, which are all that programs and caches hold.
ASSAY_INLINE Floats load_fp16(const void* from) {
  const Words half = load_uint16(from);
  return as<Floats>((half & 0x7fff) << 13 | (half & 0x8000) << 16) * 0x1p112F;
}

[[gnu::noinline]] inline Words lookup(Words table, Words index) {
  Bytes found{};
  for (int i = 0; i < 4 * lanes; ++i) {
    if (as<Bytes>(index)[i] >= 0) found[i] = as<Bytes>(table)[i / 16 * 16 + as<Bytes>(index)[i]];
  }
  return as<Words>(found);
}

template <int bits>
struct Dot {
  static constexpr bool unsigned_weights = false;
  static constexpr int steps = 8;

  ASSAY_INLINE static Ints add(Ints sums, Words w, Words x) {
    const auto high = [](Words bytes) { return as<Shorts>(bytes) >> 8; };
    // Inputs stop at 127, so two products fit 16 bits.
    const auto pairs = as<Words>(high(w) * high(x) + high(w << 8) * high(x << 8));
    return sums + (as<Ints>(pairs) >> 16) + (as<Ints>(pairs << 16) >> 16);
  }
  ASSAY_INLINE static Ints widen(Ints sums) { return sums; }
};

}  // namespace ASSAY_ISA
}  // namespace assay
