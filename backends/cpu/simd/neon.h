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

}  // namespace ASSAY_ISA
}  // namespace assay
