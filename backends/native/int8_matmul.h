#pragma once

// Inputs quantized to int8, against symmetric weights.

#include "assay/backends/native/tiling.h"

namespace assay {
inline namespace ASSAY_ISA {

// As many as the registers hold. An x86 without AVX2 gains nothing from more than one.
#if defined(__AVX512F__)
constexpr int int8_tile_tokens = 6;
#elif defined(__AVX2__) || defined(__aarch64__)
constexpr int int8_tile_tokens = 4;
#else
constexpr int int8_tile_tokens = 1;
#endif

/// Up to this many tokens, unpacking the weights in registers for each tile beats storing them unpacked.
constexpr int few_int8_tokens = 2 * int8_tile_tokens;

/// 32 inputs of one token, for weights of `bits` bits.
template <int bits>
struct InputChunk {
  static constexpr int runs = chunk_quads / Dot<bits>::steps;

  std::int8_t codes[chunk_columns];
  float scale;
  std::int32_t starts[runs];  ///< What each run of sums starts from: it cancels the weights' zero code.
};

template <int bits>
ASSAY_INLINE void set_starts(InputChunk<bits>& chunk) {
  using Product = Dot<bits>;
  const auto negated = as<Words>(-load<Bytes>(chunk.codes, chunk_quads));
  const Ints quads = Product::add(Ints{}, Words{} + each_byte(1 << (bits - 1)), negated);
  const Ints runs = fold<Product::steps>(quads, [](Ints a, Ints b) {
    return as<Ints>(as<typename Product::Sums>(a) + as<typename Product::Sums>(b));
  });
#pragma GCC unroll 4
  for (int run = 0; run < InputChunk<bits>::runs; ++run) chunk.starts[run] = runs[run * Product::steps];
}

ASSAY_INLINE Floats largest_in_chunk(const float* x) {
  Floats largest = splat(1e-30F);
#pragma GCC unroll 8
  for (int i = 0; i < chunk_columns; i += lanes) largest = max(largest, abs(load(x + i)));
  return largest;
}

template <int bits>
void quantize_inputs(const float* x, int size, int group, std::byte* encoded) {
  auto* chunks = reinterpret_cast<InputChunk<bits>*>(encoded);
  const int whole = size / chunk_columns;
  const int count = (size + chunk_columns - 1) / chunk_columns;
  float padded[chunk_columns] = {};
  std::memcpy(padded, x + whole * chunk_columns, sizeof(float) * (size % chunk_columns));
  const auto inputs = [&](int chunk) { return chunk < whole ? x + chunk * chunk_columns : padded; };

  // Each pass is short, so that the processor overlaps many chunks' chains of dependent instructions.
  for (int first = 0, end = 0; first < count; first = end) {
    end = lesser(count, first + group / chunk_columns);
    Floats largest = largest_in_chunk(inputs(first));
    for (int chunk = first + 1; chunk < end; ++chunk) largest = max(largest, largest_in_chunk(inputs(chunk)));
    const float magnitude = max_of(largest);
    for (int chunk = first; chunk < end; ++chunk) chunks[chunk].scale = magnitude;
  }
  for (int chunk = 0; chunk < count; ++chunk) {
    const float magnitude = chunks[chunk].scale;
    const float* from = inputs(chunk);
#pragma GCC unroll 8
    for (int i = 0; i < chunk_columns; i += lanes) {
      store_int8(chunks[chunk].codes + i, round_to_ints(load(from + i) * (127 / magnitude)));
    }
    chunks[chunk].scale = magnitude / 127;
  }
  if constexpr (Dot<bits>::unsigned_weights) {
    for (int chunk = 0; chunk < count; ++chunk) set_starts(chunks[chunk]);
  }
}

/// Codes as Dot<bits> takes them.
template <int bits>
ASSAY_INLINE Words as_operand(Words codes) {
  using Unsigned [[gnu::vector_size(sizeof(Words))]] = std::uint8_t;
  constexpr std::uint8_t zero_code = 1 << (bits - 1);
  return Dot<bits>::unsigned_weights ? codes : as<Words>(as<Unsigned>(codes) - zero_code);
}

/// The exact integer products of one chunk. operand(v, quad) gives the weights.
template <int bits, int tokens, int vectors, class Operand>
ASSAY_INLINE void dot_chunk(Operand operand, const InputChunk<bits>* (&x)[tokens],
                            Ints (&totals)[tokens][vectors]) {
  using Product = Dot<bits>;
#ifdef ASSAY_HAS_DOT_OF_PAIRS
  if constexpr (tokens % 2 == 0) {
    for (int v = 0; v < vectors; ++v) {
      Words w[chunk_quads];
      for (int quad = 0; quad < chunk_quads; ++quad) w[quad] = operand(v, quad);
      for (int t = 0; t < tokens; t += 2)
        dot_of_pairs(w, x[t]->codes, x[t + 1]->codes, totals[t][v], totals[t + 1][v]);
    }
    return;
  }
#endif
  Ints sums[tokens][vectors];
#pragma GCC unroll 8
  for (int quad = 0; quad < chunk_quads; ++quad) {
    const int run = quad / Product::steps;
    Words w[vectors];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) w[v] = operand(v, quad);
#pragma GCC unroll 6
    for (int t = 0; t < tokens; ++t) {
      const Words inputs = Words{} + load<std::uint32_t>(x[t]->codes + 4 * quad);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) {
        Ints& sum = sums[t][v];
        if (quad % Product::steps == 0) sum = Ints{} + (Product::unsigned_weights ? x[t]->starts[run] : 0);
        sum = Product::add(sum, w[v], inputs);
        if ((quad + 1) % Product::steps == 0)
          totals[t][v] = Product::widen(sum) + (run > 0 ? totals[t][v] : Ints{});
      }
    }
  }
}

/// Weights that are not `packed` are in scratch, as operands already.
template <int bits, class Reader, int tokens, bool packed>
[[gnu::noinline]] void int8_tile(const Tile& tile) {
  constexpr int vectors = Reader::vectors;
  const std::byte* inputs = tile.inputs;
  const std::size_t stride = tile.input_stride;
  sum_chunks<Reader, tokens, packed>(
      tile, [&](const Reader& weights, auto& sums, std::size_t chunk, int) ASSAY_INLINE_LAMBDA {
        const InputChunk<bits>* x[tokens];
#pragma GCC unroll 6
        for (int t = 0; t < tokens; ++t)
          x[t] = reinterpret_cast<const InputChunk<bits>*>(inputs + t * stride) + chunk;
        const auto operand = [&](int v, int quad) ASSAY_INLINE_LAMBDA {
          if (v == 0) weights.prefetch(quad);
          return packed ? as_operand<bits>(weights.codes(v, quad)) : weights.codes(v, quad);
        };
        Ints totals[tokens][vectors];
        dot_chunk<bits>(operand, x, totals);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v) {
          const Floats scale = weights.scale(v);
#pragma GCC unroll 6
          for (int t = 0; t < tokens; ++t)
            sums[t][v] = fma(to_floats(totals[t][v]), scale * x[t]->scale, sums[t][v]);
        }
      });
}

/// Reads a block that multiply_int8() unpacked: for each chunk of a tile's rows, their scales and then their
/// quads.
class UnpackedReader {
 public:
  static constexpr int vectors = tile_vectors;
  static constexpr std::size_t chunk_bytes = (1 + chunk_quads) * line_bytes;

  ASSAY_INLINE UnpackedReader(const PanelMatrix& block, int first_row, int /*first_chunk*/)
      : next_(block.data + first_row / panel_rows * block.panel_bytes), panel_bytes_(block.panel_bytes) {}

  ASSAY_INLINE void advance() {
    at_ = next_;
    next_ += chunk_bytes;
  }
  ASSAY_INLINE void select(std::size_t /*shift*/) const {}
  ASSAY_INLINE void prefetch(int /*quad*/) const {}
  ASSAY_INLINE Floats scale(int v) const { return load(line(v, 0)); }
  ASSAY_INLINE Words codes(int v, int quad) const { return load<Words>(line(v, 1 + quad)); }

 private:
  ASSAY_INLINE const std::byte* line(int v, int index) const {
    return at_ + v * lanes / panel_rows * panel_bytes_ + index * line_bytes + v * lanes % panel_rows * 4;
  }

  const std::byte* at_ = nullptr;
  const std::byte* next_;
  std::size_t panel_bytes_;
};

template <int bits, bool has_levels>
void multiply_int8(const MatmulTask& task) {
  using Packed = CodeReader<bits, has_levels, tile_vectors>;
  constexpr int code_bits = Packed::code_bits;
  if (task.tokens <= few_int8_tokens) {
    for_each_packed_tile<int8_tile_tokens, tile_rows>(
        task, [](const Tile& tile, auto tokens) { int8_tile<code_bits, Packed, tokens, true>(tile); });
    return;
  }
  constexpr int chunks = 32;
  constexpr std::size_t panel_bytes = chunks * UnpackedReader::chunk_bytes;
  static_assert(panel_bytes * block_rows / panel_rows <= MatmulOps::scratch_bytes);
  const PanelMatrix block{.data = task.scratch,
                          .rows = block_rows,
                          .columns = chunks * chunk_columns,
                          .chunks = chunks,
                          .panel_bytes = panel_bytes};

  const auto unpack = [&](int row, int first_chunk, int count, std::byte* to) {
    constexpr int vectors = panel_rows / lanes;
    CodeReader<bits, has_levels, vectors> weights(*task.matrix, row, first_chunk);
    for (int chunk = 0; chunk < count; ++chunk) {
      weights.advance();
      weights.select(0);
      for (int v = 0; v < vectors; ++v, to += sizeof(Floats)) store(to, weights.scale(v));
#pragma GCC unroll 8
      for (int quad = 0; quad < chunk_quads; ++quad) {
        weights.prefetch(quad);
        for (int v = 0; v < vectors; ++v, to += sizeof(Words))
          store(to, as_operand<code_bits>(weights.codes(v, quad)));
      }
    }
  };
  // Unpacked tiles of the narrowest widths differ only in their inputs' starts, so they share one kernel.
  constexpr int tile_bits = code_bits < 5 ? 5 : code_bits;
  static_assert(sizeof(InputChunk<tile_bits>) == sizeof(InputChunk<code_bits>));
  for_each_unpacked_tile<int8_tile_tokens>(
      task, block, sizeof(InputChunk<code_bits>), unpack,
      [](const Tile& tile, auto tokens) { int8_tile<tile_bits, UnpackedReader, tokens, false>(tile); });
}

}  // namespace ASSAY_ISA
}  // namespace assay
