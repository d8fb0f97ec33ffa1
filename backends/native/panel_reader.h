#pragma once

// Walks several vectors of rows of a PanelMatrix along their columns, a chunk of 32 at a time.

#include "assay/backends/cpu/simd/lanes.h"
#include "assay/backends/native/matmul_ops.h"

namespace assay {
inline namespace ASSAY_ISA {

constexpr int panel_rows = 16;
constexpr int chunk_columns = 32;
constexpr int chunk_quads = chunk_columns / 4;
constexpr int line_bytes = 64;

// The hardware's own prefetcher does most of the work; reaching further than this slows it down.
constexpr int prefetch_bytes = 768;

constexpr std::uint32_t each_byte(int value) { return 0x01010101U * static_cast<std::uint8_t>(value); }

ASSAY_INLINE Floats load_widened(Storage storage, const std::byte* from) {
  if (storage == Storage::fp16) return load_widened<Storage::fp16>(from);
  return storage == Storage::bf16 ? load_widened<Storage::bf16>(from) : load(from);
}

/// Where vector `v` of the rows from `first_row` starts. Past the matrix's end, it repeats the first vector.
struct VectorStart {
  ASSAY_INLINE VectorStart(const PanelMatrix& matrix, int first_row, int v) {
    const unsigned row = first_row + v * lanes < matrix.rows ? first_row + v * lanes : first_row;
    panel = matrix.data + row / panel_rows * matrix.panel_bytes;
    lane = row % panel_rows;
  }

  const std::byte* panel;
  std::size_t lane;
};

template <Storage storage, int vector_count>
class FloatReader {
 public:
  static constexpr int vectors = vector_count;

  ASSAY_INLINE FloatReader(const PanelMatrix& matrix, int first_row, int first_chunk)
      : next_(first_chunk * chunk_bytes) {
    for (int v = 0; v < vectors; ++v) {
      const VectorStart start(matrix, first_row, v);
      starts_[v] = start.panel + start.lane * size_of(storage);
    }
  }

  /// Moves to the next chunk, or the first. select() must follow.
  ASSAY_INLINE void advance() {
    chunk_ = next_;
    next_ += chunk_bytes;
  }

  /// Turns to the same chunk of the panels that lie `shift` bytes further on.
  ASSAY_INLINE void select(std::size_t shift) { at_ = chunk_ + shift; }

  ASSAY_INLINE void prefetch(int quad) const {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v += panel_rows / lanes) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < 4 * column_bytes; i += line_bytes) {
        __builtin_prefetch(starts_[v] + at_ + 4 * quad * column_bytes + i + prefetch_bytes);
      }
    }
  }

  ASSAY_INLINE Floats weight(int v, int quad, int i) const {
    return load_widened<storage>(starts_[v] + at_ + (4 * quad + i) * column_bytes);
  }

 private:
  static constexpr std::size_t column_bytes = panel_rows * size_of(storage);
  static constexpr std::size_t chunk_bytes = chunk_columns * column_bytes;

  const std::byte* starts_[vectors];
  std::size_t chunk_ = 0;
  std::size_t at_ = 0;
  std::size_t next_;
};

template <int bits, bool has_levels, int vector_count>
class CodeReader {
 public:
  static constexpr int vectors = vector_count;
  static constexpr int code_bits = has_levels ? level_bits : bits;
  static constexpr int zero_code = 1 << (code_bits - 1);

  ASSAY_INLINE CodeReader(const PanelMatrix& matrix, int first_row, int first_chunk)
      : float_type_(matrix.float_type),
        symmetric_(matrix.symmetric),
        header_bytes_(matrix.header_bytes),
        group_chunks_(matrix.group_chunks) {
    for (int v = 0; v < vectors; ++v) {
      const VectorStart start(matrix, first_row, v);
      lines_[v] = start.panel + start.lane * 4;
      headers_[v] = start.panel + start.lane * size_of(float_type_);
    }
    if (first_chunk > 0) {
      const int within = first_chunk % group_chunks_;
      next_ = first_chunk / group_chunks_ * (header_bytes_ + group_chunks_ * chunk_bytes);
      enter_group();
      next_ += within * chunk_bytes;
      left_ -= within;
    }
    if constexpr (has_levels) {
      for (int i = 0; i < lanes; ++i) levels_[i] = load<std::uint32_t>(matrix.levels + i % 4 * 4);
      levels_ = as<Words>(as<Bytes>(levels_) + static_cast<std::int8_t>(zero_code));
    }
  }

  /// Moves to the next chunk, or the first. select() must follow.
  ASSAY_INLINE void advance() {
    if (left_ == 0) enter_group();
    --left_;
    chunk_ = next_;
    next_ += chunk_bytes;
  }

  /// Turns to the same chunk of the panels that lie `shift` bytes further on.
  ASSAY_INLINE void select(std::size_t shift) {
    at_ = chunk_ + shift;
    header_ = group_ + shift;
  }

  ASSAY_INLINE void prefetch(int quad) const {
    // One line more than the chunk has, to keep up with the headers between chunks.
    for (int v = 0; v < vectors && quad <= bits; v += panel_rows / lanes) {
      __builtin_prefetch(lines_[v] + at_ + quad * line_bytes + prefetch_bytes);
    }
  }

  /// Four consecutive columns' codes in each row's lane, below 2^code_bits.
  ASSAY_INLINE Words codes(int v, int quad) const {
    const Words codes = field<8>(v, quad) | field<4>(v, quad) | field<2>(v, quad) | field<1>(v, quad);
    return has_levels ? lookup(levels_, codes) : codes;
  }

  ASSAY_INLINE Floats scale(int v) const { return load_widened(float_type_, headers_[v] + header_); }

  /// The weight that code 0 stands for.
  ASSAY_INLINE Floats offset(int v) const {
    return symmetric_ ? scale(v) * -zero_code
                      : load_widened(float_type_, headers_[v] + header_ + header_bytes_ / 2);
  }

 private:
  static constexpr std::size_t chunk_bytes = bits * line_bytes;

  ASSAY_INLINE void enter_group() {
    group_ = next_;
    next_ += header_bytes_;
    left_ = group_chunks_;
  }

  /// The code's field of `width` bits, in its place within the code; zeros when it has none.
  template <int width>
  ASSAY_INLINE Words field(int v, int quad) const {
    if constexpr ((bits & width) == 0) return Words{};
    constexpr int in_code = bits & -(2 * width);
    const int in_line = quad * width % 8;
    const auto line = load<Words>(lines_[v] + at_ + (in_code + quad * width / 8) * line_bytes);
    const Words moved = in_line >= in_code ? line >> (in_line - in_code) : line << (in_code - in_line);
    return moved & each_byte(((1 << width) - 1) << in_code);
  }

  const std::byte* lines_[vectors];
  const std::byte* headers_[vectors];
  Storage float_type_;
  bool symmetric_;
  std::size_t header_bytes_;
  int group_chunks_;
  int left_ = 0;
  std::size_t group_ = 0;
  std::size_t header_ = 0;
  std::size_t chunk_ = 0;
  std::size_t at_ = 0;
  std::size_t next_ = 0;
  Words levels_{};
};

/// A CodeReader that gives weights, as a FloatReader does.
template <int bits, bool has_levels, int vector_count>
class DequantizingReader {
 public:
  static constexpr int vectors = vector_count;

  ASSAY_INLINE DequantizingReader(const PanelMatrix& matrix, int first_row, int first_chunk)
      : codes_(matrix, first_row, first_chunk) {}

  ASSAY_INLINE void advance() { codes_.advance(); }

  ASSAY_INLINE void select(std::size_t shift) {
    codes_.select(shift);
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      scales_[v] = codes_.scale(v);
      offsets_[v] = codes_.offset(v);
    }
  }

  ASSAY_INLINE void prefetch(int quad) const { codes_.prefetch(quad); }

  ASSAY_INLINE Floats weight(int v, int quad, int i) const {
    const Words codes = codes_.codes(v, quad);
    const Words pick = as<Words>(lane_numbers() % 4 * 4 + i) | 0x80808000U;
    const Words code = lanes > 4 && (i == 1 || i == 2) ? lookup(codes, pick) : codes >> 8 * i & 0xff;
    return fma(to_floats(as<Ints>(code)), scales_[v], offsets_[v]);
  }

 private:
  CodeReader<bits, has_levels, vectors> codes_;
  Floats scales_[vectors];
  Floats offsets_[vectors];
};

}  // namespace ASSAY_ISA
}  // namespace assay
