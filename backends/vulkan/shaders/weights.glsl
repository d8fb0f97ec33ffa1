// Reads a matrix in the `panels` layout of docs/program-format.md, where one word serves a quad of rows.

struct Matrix {
  uint start;
  uint panel_words;
  uint group_shift;  // From a chunk's number to its group's.
};

const uint SIXTEEN_FLOATS = FLOAT_TYPE == FP32 ? 4 : 2;
const uint HEADER_WORDS = BITS == 0 ? 0 : (SYMMETRIC ? SIXTEEN_FLOATS : 2 * SIXTEEN_FLOATS);
const uint CHUNK_WORDS = BITS == 0 ? 32 * SIXTEEN_FLOATS : 4 * BITS;

// A GPU stalls where a loaded value is first used. So fetching is kept apart from decoding, and a shader can do other
// work in between.

// 32 columns of a quad of rows.
struct Chunk {
  uint start;
  uint lane;  // Which quad of the panel's rows.
  uvec4 scales;
  uvec4 offsets;
};

// Four columns of a chunk: a word for each field of the codes, or for each column of floats.
struct Columns {
  uvec4 words[4];
};

// Each weight is its row's scale * its level + its row's offset.
struct Affine {
  vec4 scale;
  vec4 offset;
};

uvec4 fetch_floats(uint start, uint lane) { return weights[start + lane * SIXTEEN_FLOATS / 4]; }

Chunk fetch_chunk(Matrix matrix, uint row_quad, uint index) {
  const uint panel = matrix.start + row_quad / 4 * matrix.panel_words;
  const uint group = index >> matrix.group_shift;
  const uint header = panel + group * HEADER_WORDS + (group << matrix.group_shift) * CHUNK_WORDS;
  Chunk chunk = Chunk(panel + (group + 1) * HEADER_WORDS + index * CHUNK_WORDS, row_quad % 4, uvec4(0), uvec4(0));
  if (BITS > 0) chunk.scales = fetch_floats(header, chunk.lane);
  if (BITS > 0 && !SYMMETRIC) chunk.offsets = fetch_floats(header + SIXTEEN_FLOATS, chunk.lane);
  return chunk;
}

// The bits of a code that come before its field of that width.
uint bits_before(uint width) { return BITS & ~(2 * width - 1); }

// The chunk's quad of columns `first + step`. `first` is a multiple of a power of two that exceeds `step`, so a loop
// over `step` unrolls into constant shifts and shared loads.
Columns fetch_columns(Chunk chunk, uint first, uint step) {
  Columns columns;
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    const uint width = 1 << i;
    const uint line = bits_before(width) + first * width / 8 + step * width / 8;
    if ((BITS & width) != 0) columns.words[i] = weights[chunk.start + 4 * line + chunk.lane];
    if (BITS == 0) columns.words[i] = fetch_floats(chunk.start + (4 * (first + step) + i) * SIXTEEN_FLOATS, chunk.lane);
  }
  return columns;
}

// For each row, four codes, one in the low bits of each byte. The other bits may be set.
uvec4 codes_of(Columns columns, uint first, uint step) {
  uvec4 codes = uvec4(0);
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    const uint width = 1 << i;
    if ((BITS & width) == 0) continue;
    const uvec4 field = columns.words[i] >> (first * width % 8) >> (step * width % 8);
    codes |= width == BITS ? field : (field & (0x01010101u * ((1u << width) - 1))) << bits_before(width);
  }
  return codes;
}

// A level is 1 + code / 2^BITS, which is the code set into a float's mantissa. Converting an integer would take a
// slower unit.
vec4 to_levels(uvec4 codes, uint byte) {
  const uint from = 8 * byte;
  const uint to = 23 - BITS;
  const uvec4 moved = from < to ? codes << (to - from) : codes >> (from - to);
  return uintBitsToFloat(moved & (((1u << BITS) - 1) << to) | floatBitsToUint(1.0));
}

mat4 levels_of(Chunk chunk, Columns columns, uint first, uint step) {
  const uvec4 codes = codes_of(columns, first, step);
  mat4 levels;
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    levels[i] = BITS == 0 ? widen(FLOAT_TYPE, columns.words[i], chunk.lane) : to_levels(codes, i);
  }
  return levels;
}

Affine affine_of(Chunk chunk) {
  if (BITS == 0) return Affine(vec4(1), vec4(0));
  const vec4 scale = widen(FLOAT_TYPE, chunk.scales, chunk.lane) * float(1 << BITS);
  return Affine(scale, (SYMMETRIC ? -0.5 * scale : widen(FLOAT_TYPE, chunk.offsets, chunk.lane)) - scale);
}

mat4 weights_of(Chunk chunk, Columns columns, uint quad) {
  const Affine affine = affine_of(chunk);
  mat4 result = levels_of(chunk, columns, quad, 0);
  [[unroll]] for (uint i = 0; i < 4; ++i) result[i] = result[i] * affine.scale + affine.offset;
  return result;
}
