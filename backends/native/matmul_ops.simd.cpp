#include "assay/backends/native/matmul_ops.h"

#include "assay/backends/native/float_matmul.h"
#include "assay/backends/native/int8_matmul.h"

namespace assay {
namespace {

template <Storage storage>
struct FloatWeights {
  template <int vectors>
  using Reader = FloatReader<storage, vectors>;

  static Matmul matmul() { return float_matmul<Reader>(); }
};

template <int bits, bool has_levels>
struct CodedWeights {
  template <int vectors>
  using Reader = DequantizingReader<bits, has_levels, vectors>;

  static Matmul matmul(bool int8_inputs) {
    return int8_inputs ? int8_matmul<bits, has_levels>() : float_matmul<Reader>();
  }
};

Matmul select(const PanelMatrix& matrix, bool int8_inputs) {
  if (matrix.bits == 0) {
    if (matrix.float_type == Storage::fp16) return FloatWeights<Storage::fp16>::matmul();
    if (matrix.float_type == Storage::bf16) return FloatWeights<Storage::bf16>::matmul();
    return FloatWeights<Storage::fp32>::matmul();
  }
  if (matrix.levels != nullptr) return CodedWeights<4, true>::matmul(int8_inputs);
  Matmul matmul{};
  with_constant<8>(matrix.bits, [&](auto bits) { matmul = CodedWeights<bits, false>::matmul(int8_inputs); });
  return matmul;
}

}  // namespace

template <>
MatmulOps compiled<MatmulOps, this_isa>() {
  return {select};
}

}  // namespace assay
