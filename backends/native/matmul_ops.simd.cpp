#include "assay/backends/native/matmul_ops.h"

#include "assay/backends/native/float_matmul.h"
#include "assay/backends/native/int8_matmul.h"

namespace assay {
namespace {

template <Storage storage>
struct FloatWeights {
  template <int vectors>
  using Reader = FloatReader<storage, vectors>;

  // A chunk of floats is too long to take streams in turn. Four panels side by side are four streams at once.
  static Matmul matmul() { return {multiply_floats<Reader, 64 / lanes>, 64, few_float_tokens, 1}; }
};

template <int bits, bool has_levels>
struct CodedWeights {
  template <int vectors>
  using Reader = DequantizingReader<bits, has_levels, vectors>;

  static Matmul matmul(bool int8_inputs) {
    // One token has a single chain of sums for each vector, so it takes four to hide their latency.
    if (!int8_inputs) return {multiply_floats<Reader, 4>, 4 * lanes, few_float_tokens, most_streams};
    constexpr int code_bits = has_levels ? level_bits : bits;
    return {
        multiply_int8<bits, has_levels>, tile_rows, few_int8_tokens, most_streams, quantize_inputs<code_bits>,
        sizeof(InputChunk<code_bits>)};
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
