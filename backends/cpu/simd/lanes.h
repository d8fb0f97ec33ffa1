#pragma once

// Vectors of the instruction set being compiled for. Only *.simd.cpp files include this. Arithmetic is the
// compiler's own vector syntax; an instruction set supplies the few primitives that it cannot express:
//
//   fma, min, max, load_fp16, load_uint16, load_int8, store_int8
//   lookup(table, index)  bytes of a 16-byte table, in each 16 bytes of the vector; 0 for a negative index
//   Dot<bits>             sums of the products of the four bytes in each lane, for weights of that many bits:
//     unsigned_weights      whether add() takes codes as they are, or else with their zero code removed
//     steps                 how many add()s the running sums can hold, their true total being in range
//     add(sums, w, x)       adds the products of weights and int8 inputs
//     widen(sums)           the running sums as int32
//     Sums                  the vector type in which running sums add up, where the weights are unsigned

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "assay/backends/cpu/isa.h"
#include "assay/backends/cpu/storage.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define ASSAY_INLINE [[gnu::always_inline]] inline
#define ASSAY_INLINE_LAMBDA __attribute__((always_inline))

namespace assay {
inline namespace ASSAY_ISA {

constexpr Isa this_isa = Isa::ASSAY_ISA;

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX2__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif

using Floats [[gnu::vector_size(4 * lanes)]] = float;
using Ints [[gnu::vector_size(4 * lanes)]] = std::int32_t;
using Words [[gnu::vector_size(4 * lanes)]] = std::uint32_t;
using Shorts [[gnu::vector_size(4 * lanes)]] = std::int16_t;
using Bytes [[gnu::vector_size(4 * lanes)]] = std::int8_t;

template <class To, class From>
ASSAY_INLINE To as(From from) {
  return __builtin_bit_cast(To, from);
}

/// Reads the first `count` lanes, and zeroes the rest.
template <class Vector = Floats>
ASSAY_INLINE Vector load(const void* from, int count = sizeof(Vector) / 4) {
  Vector vector{};
  std::memcpy(&vector, from, 4 * static_cast<std::size_t>(count));
  return vector;
}

template <class Vector>
ASSAY_INLINE void store(void* to, Vector vector, int count = lanes) {
  std::memcpy(to, &vector, 4 * static_cast<std::size_t>(count));
}

ASSAY_INLINE Floats splat(float value) { return value - Floats{}; }
ASSAY_INLINE Floats to_floats(Ints ints) { return __builtin_convertvector(ints, Floats); }

}  // namespace ASSAY_ISA
}  // namespace assay

#if defined(__AVX512F__)
#include "assay/backends/cpu/simd/avx512.h"
#elif defined(__AVX2__)
#include "assay/backends/cpu/simd/avx2.h"
#elif defined(__aarch64__)
#include "assay/backends/cpu/simd/neon.h"
#else
#include "assay/backends/cpu/simd/generic.h"
#endif

namespace assay {
inline namespace ASSAY_ISA {

template <Storage storage>
ASSAY_INLINE Floats load_widened(const std::byte* from) {
  if constexpr (storage == Storage::fp32) return load(from);
  if constexpr (storage == Storage::fp16) return load_fp16(from);
  if constexpr (storage == Storage::bf16) return as<Floats>(load_uint16(from) << 16);
  if constexpr (storage == Storage::int8) return to_floats(load_int8(from));
}

ASSAY_INLINE Floats abs(Floats x) { return as<Floats>(as<Ints>(x) & 0x7fffffff); }
ASSAY_INLINE Floats clamp(Floats x, float low, float high) { return min(max(x, splat(low)), splat(high)); }

/// To the nearest integer, ties to even, for magnitudes below 2^22.
ASSAY_INLINE Floats round(Floats x) { return x + 0x1.8p23F - 0x1.8p23F; }

ASSAY_INLINE Ints round_to_ints(Floats x) { return as<Ints>(x + 0x1.8p23F) - as<Ints>(splat(0x1.8p23F)); }

ASSAY_INLINE Ints lane_numbers() {
  return []<int... lane>(std::integer_sequence<int, lane...>) {
    return Ints{lane...};
  }(std::make_integer_sequence<int, lanes>());
}

/// Combines the lanes of each run of `run` pairwise, and gives the result in all of them.
template <int run = lanes, class Vector, class Combine>
ASSAY_INLINE Vector fold(Vector x, Combine combine) {
  if constexpr (run == 1) {
    return x;
  } else {
    const auto partners = [&]<int... lane>(std::integer_sequence<int, lane...>) {
      return __builtin_shufflevector(x, x, (lane ^ run / 2)...);
    };
    return fold<run / 2>(combine(x, partners(std::make_integer_sequence<int, lanes>())), combine);
  }
}

template <class Vector>
ASSAY_INLINE auto sum_of(Vector x) {
  return fold(x, [](Vector a, Vector b) { return a + b; })[0];
}

ASSAY_INLINE float max_of(Floats x) {
  return fold(x, [](Floats a, Floats b) { return max(a, b); })[0];
}

/// Relative error is below 3e-7. Arguments saturate at -87 and 88.
ASSAY_INLINE Floats exp(Floats x) {
  x = clamp(x, -87, 88);
  const Floats shifted = fma(x, splat(1.44269504F), splat(0x1.8p23F));
  const Floats power = shifted - 0x1.8p23F;
  // ln 2 in two parts, the first short enough that its product with the power is exact.
  const Floats r = fma(power, splat(2.12194440e-4F), fma(power, splat(-0.693359375F), x));
  Floats series = splat(1.0F / 720);
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = fma(series, r, splat(term));
  return series * as<Floats>((as<Words>(shifted) + 127) << 23);
}

/// sums[r][v] += left[r * stride] * right(v). In this order, the fewest operands are live at once.
template <int rows, int vectors, class Right>
ASSAY_INLINE void add_products(Floats (&sums)[rows][vectors], const float* left, std::size_t stride,
                               Right right) {
  Floats rights[vectors];
#pragma GCC unroll 16
  for (int v = 0; v < vectors; ++v) rights[v] = right(v);
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < vectors; ++v) sums[r][v] = fma(splat(left[r * stride]), rights[v], sums[r][v]);
  }
}

/// Calls body(first, count) along `size` values, with a count known at compile time for all but the last few.
template <class Body>
ASSAY_INLINE void for_each_vector(std::size_t size, Body body) {
  std::size_t first = 0;
  for (; first + lanes <= size; first += lanes) body(first, std::integral_constant<int, lanes>());
  if (first < size) body(first, static_cast<int>(size - first));
}

/// Calls body(n) with `n`, from 1 to `most`, as a compile-time constant.
template <int most, class Body>
ASSAY_INLINE void with_constant(int n, Body body) {
  if (n >= most) {
    body(std::integral_constant<int, most>());
  } else if constexpr (most > 1) {
    with_constant<most - 1>(n, body);
  }
}

}  // namespace ASSAY_ISA
}  // namespace assay
