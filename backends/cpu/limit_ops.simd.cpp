#include "assay/backends/cpu/limit_ops.h"

#include "assay/backends/cpu/simd/lanes.h"

namespace assay {
namespace {

// Enough independent sums to hide the latency of every arithmetic unit.
constexpr int chains = 12;

/// Makes the compiler compute a vector, and forget what it knew of it.
template <class Vector>
ASSAY_INLINE void use(Vector& vector) {
#ifdef __aarch64__
  asm volatile("" : "+w"(vector));
#elif defined(__x86_64__)
  asm volatile("" : "+v"(vector));
#else
  asm volatile("" : "+m"(vector));
#endif
}

double read(const std::byte* data, std::size_t size) {
  // One stream leaves much of a core's bandwidth unused.
  constexpr int streams = 6;
  const std::size_t length = size / streams / 4096 * 4096 - 1088;
  Words all{};
  for (std::size_t at = 0; at < length; at += 64) {
#pragma GCC unroll 6
    for (int stream = 0; stream < streams; ++stream) all ^= load<Words>(data + stream * length + at);
  }
  use(all);
  return static_cast<double>(streams * length);
}

template <class Vector, class Step>
ASSAY_INLINE void repeat(int rounds, Step step) {
  Vector sums[chains] = {};
  Vector operand{};
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) {
      use(operand);
      sum = step(sum, operand);
      use(sum);
    }
  }
}

double multiply_floats(int rounds) {
  repeat<Floats>(rounds, [](Floats sum, Floats x) { return fma(x, x, sum); });
  return 2.0 * lanes * chains * rounds;
}

double multiply_int8(int rounds) {
  repeat<Ints>(rounds, [](Ints sum, Ints x) { return Dot<4>::add(sum, as<Words>(x), as<Words>(x)); });
  return 8.0 * lanes * chains * rounds;
}

}  // namespace

template <>
LimitOps compiled<LimitOps, this_isa>() {
  return {read, multiply_floats, multiply_int8};
}

}  // namespace assay
