#include "assay/exporters/algebra/algebra_ops.h"

#include "assay/backends/cpu/simd/lanes.h"

namespace assay {
namespace {

constexpr int tile_vectors = 2;
constexpr int tile_width = tile_vectors * lanes;
constexpr int strip_vectors = strip_width / lanes;

/// What the length of a packed channel is scaled to.
constexpr float packed_length = 32000;

template <int rows>
void subtract_tile(const float* left, std::size_t stride, int depth, const float* right, float* out) {
  Floats sums[rows][tile_vectors] = {};
#pragma GCC unroll 4
  for (int k = 0; k < depth; ++k, right += strip_width) {
    add_products(sums, left + k, stride, [&](int v) ASSAY_INLINE_LAMBDA { return load(right + v * lanes); });
  }
#pragma GCC unroll 12
  for (int i = 0; i < rows * tile_vectors; ++i) {
    float* to = out + i / tile_vectors * strip_width + i % tile_vectors * lanes;
    store(to, load(to) - sums[i / tile_vectors][i % tile_vectors]);
  }
}

void subtract_product(const float* left, std::size_t stride, int rows, int depth, const Line* right,
                      Line* out) {
  constexpr int tile_rows = 6;
  constexpr int cached_lines = 512;  // A quarter of a small level-2 cache.
  for (int k = 0; k < depth; k += cached_lines) {
    const int lines = depth - k < cached_lines ? depth - k : cached_lines;
    for (int row = 0; row < rows; row += tile_rows) {
      with_constant<tile_rows>(rows - row, [&](auto count) {
        for (int lane = 0; lane < strip_width; lane += tile_width) {
          subtract_tile<count>(left + row * stride + k, stride, lines, right[k].lanes + lane,
                               out[row].lanes + lane);
        }
      });
    }
  }
}

float length(const float* x, int size) {
  Floats squares{};
  for_each_vector(size, [&](std::size_t first, auto count) {
    const Floats values = load(x + first, count);
    squares = fma(values, values, squares);
  });
  return __builtin_sqrtf(sum_of(squares));
}

/// A channel's first pair. The channels of a tile lie side by side, so each next pair is tile_width further.
std::uint32_t* words_of(PackedTokens packed, int channel) {
  return packed.words + static_cast<std::size_t>(channel / tile_width) * packed.pairs * tile_width +
         channel % tile_width;
}

void pack(const float* x, int tokens, int width, const float* weights, int first, PackedTokens packed) {
  const auto weighted = [&](int token, int v) ASSAY_INLINE_LAMBDA {
    const int channel = first + v * lanes;
    if (token == tokens || channel >= width) return Floats{};
    const float* from = x + static_cast<std::size_t>(token) * width + channel;
    return (channel + lanes <= width ? load(from) : load(from, width - channel)) * weights[token];
  };
  Floats squares[strip_vectors] = {};
  for (int token = 0; token < tokens; ++token) {
    for (int v = 0; v < strip_vectors; ++v)
      squares[v] = fma(weighted(token, v), weighted(token, v), squares[v]);
  }
  Floats inverses[strip_vectors];
  for (int i = 0; i < strip_width; ++i) {
    const float step = packed.steps[first + i] =
        __builtin_sqrtf(squares[i / lanes][i % lanes]) / packed_length;
    inverses[i / lanes][i % lanes] = step > 0 ? 1 / step : 0;
  }
  for (int pair = 0; pair < packed.pairs; ++pair) {
    for (int v = 0; v < strip_vectors; ++v) {
      const auto code = [&](int token) ASSAY_INLINE_LAMBDA {
        return as<Words>(round_to_ints(weighted(token, v) * inverses[v]));
      };
      store(words_of(packed, first + v * lanes) + pair * tile_width,
            (code(2 * pair) & 0xffff) | code(2 * pair + 1) << 16);
    }
  }
}

/// Gives the row's step. Each next pair goes `spacing` words further.
template <int spacing>
float pack_row(const float* x, int size, std::uint32_t* words) {
  using Codes [[gnu::vector_size(lanes * sizeof(std::int16_t))]] = std::int16_t;
  const float step = length(x, size) / packed_length;
  const float inverse = step > 0 ? 1 / step : 0;
  for_each_vector(size, [&](std::size_t first, auto count) {
    const Codes codes = __builtin_convertvector(round_to_ints(load(x + first, count) * inverse), Codes);
    for (int pair = 0; 2 * pair < count; ++pair)
      std::memcpy(words + (first / 2 + pair) * spacing, reinterpret_cast<const char*>(&codes) + 4 * pair, 4);
  });
  return step;
}

void pack_weights(const float* x, int size, int row, PackedTokens packed) {
  packed.steps[row] = pack_row<tile_width>(x, size, words_of(packed, row));
}

void pack_input(const float* x, int size, int row, PackedTokens packed) {
  packed.steps[row] = pack_row<1>(x, size, packed.words + static_cast<std::size_t>(row) * packed.pairs);
}

/// In each lane, the sum of the products of its two int16s.
ASSAY_INLINE Ints multiply_pairs(Words a, Words b) {
#if defined(__AVX512F__)
  return as<Ints>(_mm512_madd_epi16(as<__m512i>(a), as<__m512i>(b)));
#elif defined(__AVX2__)
  return as<Ints>(_mm256_madd_epi16(as<__m256i>(a), as<__m256i>(b)));
#elif defined(__x86_64__)
  return as<Ints>(_mm_madd_epi16(as<__m128i>(a), as<__m128i>(b)));
#elif defined(__aarch64__)
  const auto x = as<int16x8_t>(a);
  const auto y = as<int16x8_t>(b);
  return as<Ints>(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
#else
  return (as<Ints>(a << 16) >> 16) * (as<Ints>(b << 16) >> 16) + (as<Ints>(a) >> 16) * (as<Ints>(b) >> 16);
#endif
}

constexpr int dot_rows = 4;

/// Calls take(r, lane, products) for a tile of right's channels against dot_rows of left's. Those start at
/// `a`, `row_spacing` words apart, and have a pair every `spacing` words.
template <int spacing, class Take>
ASSAY_INLINE void dot_tile(const std::uint32_t* a, std::size_t row_spacing, const float* left_steps,
                           PackedTokens right, int column, Take take) {
  const std::uint32_t* b = words_of(right, column);
  Ints sums[dot_rows][tile_vectors] = {};
#pragma GCC unroll 2
  for (const std::uint32_t* end = b + right.pairs * tile_width; b != end; a += spacing, b += tile_width) {
#pragma GCC unroll 8
    for (int i = 0; i < dot_rows * tile_vectors; ++i) {
      sums[i / tile_vectors][i % tile_vectors] += multiply_pairs(Words{} + a[i / tile_vectors * row_spacing],
                                                                 load<Words>(b + i % tile_vectors * lanes));
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < dot_rows * tile_vectors; ++i) {
    const int r = i / tile_vectors;
    const int lane = i % tile_vectors * lanes;
    take(r, lane, to_floats(sums[r][i % tile_vectors]) * (load(right.steps + column + lane) * left_steps[r]));
  }
}

void add_dot_tile(PackedTokens left, int row, PackedTokens right, int column, float* out,
                  std::size_t stride) {
  for (int r = 0; r < dot_rows; ++r) __builtin_prefetch(out + r * stride, 1);
  dot_tile<tile_width>(words_of(left, row), 1, left.steps + row, right, column,
                       [&](int r, int lane, Floats products) ASSAY_INLINE_LAMBDA {
                         float* to = out + r * stride + lane;
                         store(to, load(to) + products);
                       });
}

void multiply(PackedTokens inputs, int count, PackedTokens weights, int first, int end, float* out,
              std::size_t stride) {
  const std::size_t pairs = inputs.pairs;
  for (int column = first; column < end; column += tile_width) {
    for (int token = 0; token < count; token += dot_rows) {
      dot_tile<1>(inputs.words + token * pairs, pairs, inputs.steps + token, weights, column,
                  [&](int r, int lane, Floats products) ASSAY_INLINE_LAMBDA {
                    const int wanted = token + r < count ? end - column - lane : 0;
                    float* to = out + (token + r) * stride + column + lane;
                    if (wanted >= lanes) return store(to, products);
                    if (wanted > 0) store(to, products, wanted);
                  });
    }
  }
}

void add_dots(PackedTokens left, int first, PackedTokens right, int end, float* out, std::size_t stride) {
  for (int column = 0; column < end; column += tile_width) {
    for (int row = first; row < first + strip_width; row += dot_rows) {
      add_dot_tile(left, row, right, column, out + row * stride + column, stride);
    }
  }
}

}  // namespace

template <>
AlgebraOps compiled<AlgebraOps, this_isa>() {
  return {subtract_product, length, pack, add_dots, pack_weights, pack_input, multiply};
}

}  // namespace assay
