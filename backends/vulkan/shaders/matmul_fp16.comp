#version 450
// A linear for many tokens, on matrix units: fp16 products, summed in fp32. It is optional.
//
// A fragment is 16 x 16. A subgroup of 32 keeps the sums of two fragments of rows, for every other one of tokens.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_NV_cooperative_matrix : require
#include "interface.glsl"
#include "tiles.glsl"

#define Operand fcoopmatNV<16, gl_ScopeSubgroup, 16, 16>
#define Sums fcoopmatNV<32, gl_ScopeSubgroup, 16, 16>

// In quads of fp16. The padding spreads a fragment's rows over the banks.
const uint WEIGHT_STRIDE = ROW_QUADS + 2;
const uint INPUT_STRIDE = QUADS + 2;

shared uvec2 tile_weights[4 * QUADS * WEIGHT_STRIDE];
shared uvec2 tile_inputs[TEAMS * TOKENS * INPUT_STRIDE];
shared uvec4 tile_sums[TEAMS * ROW_QUADS];

Sums sums[TOKENS];  // By fragment of tokens, then of rows.

uint first_row_quad() { return gl_SubgroupID / 2 * 8; }

uvec2 to_fp16(vec4 quad) { return uvec2(packHalf2x16(quad.xy), packHalf2x16(quad.zw)); }

void clear_sums() {
  [[unroll]] for (uint i = 0; i < TOKENS; ++i) sums[i] = Sums(0.0);
}

void store_weights(uint column, uint row_quad, vec4 rows) {
  tile_weights[column * WEIGHT_STRIDE + row_quad] = to_fp16(rows);
}

void store_inputs(uint token, uint quad, vec4 inputs) {
  tile_inputs[token * INPUT_STRIDE + quad] = to_fp16(clamp(inputs, -65504, 65504));
}

void multiply_tiles(uint lane, uint team) {
  [[unroll]] for (uint column = 0; column < 4 * QUADS; column += 16) {
    Operand rows[2];
    [[unroll]] for (uint i = 0; i < 2; ++i) {
      coopMatLoadNV(rows[i], tile_weights, column * WEIGHT_STRIDE + first_row_quad() + 4 * i, WEIGHT_STRIDE, false);
    }
    [[unroll]] for (uint pair = 0; pair < TOKENS; pair += 2) {
      Operand inputs;
      const uint token = 16 * (pair + gl_SubgroupID % 2);
      coopMatLoadNV(inputs, tile_inputs, token * INPUT_STRIDE + column / 4, INPUT_STRIDE, false);
      [[unroll]] for (uint i = 0; i < 2; ++i) sums[pair + i] = coopMatMulAddNV(inputs, rows[i], sums[pair + i]);
    }
  }
}

mat2x4 take_sums(uint lane, uint team, uint turn) {
  barrier();
  if (gl_SubgroupID % 2 == turn % 2) {
    [[unroll]] for (uint i = 0; i < 2; ++i) {
      coopMatStoreNV(sums[i], tile_sums, first_row_quad() + 4 * i, ROW_QUADS, false);
    }
    [[unroll]] for (uint i = 2; i < TOKENS; ++i) sums[i - 2] = sums[i];
  }
  barrier();
  const uint first = team * ROW_QUADS + lane;
  return mat2x4(uintBitsToFloat(tile_sums[first]), uintBitsToFloat(tile_sums[first + LANES]));
}
