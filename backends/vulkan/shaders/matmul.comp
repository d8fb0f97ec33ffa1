#version 450
// A linear for many tokens, in fp32. Each thread keeps the sums of one unit for TOKENS tokens.
#include "interface.glsl"
#include "tiles.glsl"

shared vec4 tile_weights[4 * QUADS * ROW_QUADS];
shared vec4 tile_inputs[TEAMS * TOKENS * QUADS];

mat2x4 sums[TOKENS];

void clear_sums() {
  [[unroll]] for (uint i = 0; i < TOKENS; ++i) sums[i] = mat2x4(0);
}

void store_weights(uint column, uint row_quad, vec4 rows) { tile_weights[column * ROW_QUADS + row_quad] = rows; }

void store_inputs(uint token, uint quad, vec4 inputs) { tile_inputs[token * QUADS + quad] = inputs; }

void multiply_tiles(uint lane, uint team) {
  for (uint quad = 0; quad < QUADS; ++quad) {
    mat4 sides[2];
    [[unroll]] for (uint i = 0; i < 8; ++i) sides[i % 2][i / 2] = tile_weights[(8 * quad + i) * LANES + lane];
    [[unroll]] for (uint i = 0; i < TOKENS; ++i) {
      const vec4 inputs = tile_inputs[(i * TEAMS + team) * QUADS + quad];
      sums[i] = mat2x4(accumulate(sums[i][0], sides[0], inputs), accumulate(sums[i][1], sides[1], inputs));
    }
  }
}

mat2x4 take_sums(uint lane, uint team, uint turn) {
  const mat2x4 first = sums[0];
  [[unroll]] for (uint i = 1; i < TOKENS; ++i) sums[i - 1] = sums[i];
  return first;
}
