#include "assay/backends/cpu/row_ops.h"

#include "assay/backends/cpu/simd/lanes.h"

namespace assay {
namespace {

void rms_norm(const float* x, const float* gain, std::size_t size, float epsilon, float* y) {
  Floats squares{};
  for_each_vector(size, [&](std::size_t i, auto count) {
    const Floats value = load(x + i, count);
    squares += value * value;
  });
  const float scale = 1 / __builtin_sqrtf(sum_of(squares) / static_cast<float>(size) + epsilon);
  for_each_vector(size, [&](std::size_t i, auto count) {
    store(y + i, load(x + i, count) * scale * load(gain + i, count), count);
  });
}

void rope(const float* x, const float* turns, std::size_t head_dim, std::size_t size, float* y) {
  const std::size_t pairs = head_dim / 2;
  for_each_vector(pairs, [&](std::size_t i, auto count) {
    const Floats cosine = load(turns + i, count);
    const Floats sine = load(turns + pairs + i, count);
    for (std::size_t at = i; at < size; at += head_dim) {
      const Floats first = load(x + at, count);
      const Floats second = load(x + at + pairs, count);
      store(y + at, first * cosine - second * sine, count);
      store(y + at + pairs, second * cosine + first * sine, count);
    }
  });
}

void swiglu(const float* gate, const float* up, std::size_t size, float* y) {
  for_each_vector(size, [&](std::size_t i, auto count) {
    const Floats g = load(gate + i, count);
    store(y + i, g / (1 + exp(-g)) * load(up + i, count), count);
  });
}

void add(const float* a, const float* b, std::size_t size, float* y) {
  for_each_vector(
      size, [&](std::size_t i, auto count) { store(y + i, load(a + i, count) + load(b + i, count), count); });
}

void quantize(const float* x, std::size_t size, float step, int lowest, int highest, float* y) {
  for_each_vector(size, [&](std::size_t i, auto count) {
    const Floats steps =
        clamp(load(x + i, count) / step, static_cast<float>(lowest), static_cast<float>(highest));
    store(y + i, round(steps) * step, count);
  });
}

}  // namespace

template <>
RowOps compiled<RowOps, this_isa>() {
  return {rms_norm, rope, swiglu, add, quantize};
}

}  // namespace assay
