#pragma once

// The primitives of lanes.h for 64-bit Arm.
namespace assay {
inline namespace ASSAY_ISA {

ASSAY_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
ASSAY_INLINE Floats min(Floats a, Floats b) { return vminq_f32(a, b); }
ASSAY_INLINE Floats max(Floats a, Floats b) { return vmaxq_f32(a, b); }
ASSAY_INLINE Floats load_fp16(const void* from) { return vcvt_f32_f16(load<float16x4_t>(from)); }
ASSAY_INLINE Words load_uint16(const void* from) { return vmovl_u16(load<uint16x4_t>(from)); }
ASSAY_INLINE Ints load_int8(const void* from) {
  return vmovl_s16(vget_low_s16(vmovl_s8(load<int8x8_t>(from, 1))));
}

ASSAY_INLINE void store_int8(void* to, Ints x) {
  store(to, vmovn_s16(vcombine_s16(vmovn_s32(x), vmovn_s32(x))), 1);
}

ASSAY_INLINE Words lookup(Words table, Words index) {
  return as<Words>(vqtbl1q_u8(as<uint8x16_t>(table), as<uint8x16_t>(index)));
}

template <int bits>
struct Dot {
  static constexpr bool unsigned_weights = false;
  static constexpr int steps = 8;

  ASSAY_INLINE static Ints add(Ints sums, Words w, Words x) {
    const auto a = as<int8x16_t>(w);
    const auto b = as<int8x16_t>(x);
#ifdef __ARM_FEATURE_DOTPROD
    return vdotq_s32(sums, a, b);
#else
    // Inputs stop at 127, so two products fit 16 bits.
    return vpadalq_s16(sums, vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
#endif
  }
  ASSAY_INLINE static Ints widen(Ints sums) { return sums; }
};

#ifdef __ARM_FEATURE_MATMUL_INT8
#define ASSAY_HAS_DOT_OF_PAIRS

/// What eight add()s give for each of two tokens, whose 32 inputs are `x0` and `x1`, in half the
/// instructions.
ASSAY_INLINE void dot_of_pairs(const Words (&w)[8], const std::int8_t* x0, const std::int8_t* x1, Ints& sums0,
                               Ints& sums1) {
  Ints low{};  // Rows 0 and 1, for the first token and then the second.
  Ints high{};
  for (int i = 0; i < 8; i += 2) {
    const int8x16_t x = vcombine_s8(vld1_s8(x0 + 4 * i), vld1_s8(x1 + 4 * i));
    low = vmmlaq_s32(low, x, as<int8x16_t>(vzip1q_u32(w[i], w[i + 1])));
    high = vmmlaq_s32(high, x, as<int8x16_t>(vzip2q_u32(w[i], w[i + 1])));
  }
  sums0 = vcombine_s32(vget_low_s32(low), vget_low_s32(high));
  sums1 = vcombine_s32(vget_high_s32(low), vget_high_s32(high));
}
#endif

}  // namespace ASSAY_ISA
}  // namespace assay
