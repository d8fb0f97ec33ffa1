// What both forms of a linear share: their arguments, and the operations fused onto their results.
//
// A thread finishes a unit of SIDES quads of rows. The two sides are those that an ending combines: a gate and its up
// projection, or the halves of a head that RoPE turns together.
#include "cache.glsl"
#include "weights.glsl"

const uint PLAIN = 0, LOGITS = 1, GATED = 2, ADDED = 3;
// The last ending is the only one with heads, and has pipelines of its own.
const bool ROTATED = HEAD_QUADS > 1;

layout(push_constant) uniform Arguments {
  Matrix matrix;
  uint columns;
  uint units;
  uint tokens;
  View x;
  uint gain;  // With NORMALIZE.
  float epsilon;
  uint ending;
  uint bias;      // With BIASED.
  View residual;  // With ADDED.
  View y;
  // With ROTATED, the rows are queries, which go to y, then keys and values, which go to the cache.
  uint query_heads;
  uint kv_heads;
  View turns;
  View cache;
};

const uint HALF_HEAD = HEAD_QUADS < 2 ? 1 : HEAD_QUADS / 2;

uint row_quad_of(uint unit, uint side) {
  if (SIDES == 1) return unit;
  if (ending == GATED) return unit + side * units;
  if (ROTATED) return (unit / HALF_HEAD * 2 + side) * HALF_HEAD + unit % HALF_HEAD;
  return 2 * unit + side;
}

// sum + columns * inputs, as four multiply-adds.
vec4 accumulate(vec4 sum, mat4 columns, vec4 inputs) {
  [[unroll]] for (uint i = 0; i < 4; ++i) sum = fma(columns[i], vec4(inputs[i]), sum);
  return sum;
}

// All that an ending reads. It can be fetched early, so that its latency hides behind that of the weights.
struct Extras {
  mat2x4 biases;
  mat2x4 residuals;
  vec4 cosines;
  vec4 sines;
  uint first_position;
};

Extras fetch_extras(uint unit, uint token) {
  Extras extras = Extras(mat2x4(0), mat2x4(0), vec4(1), vec4(0), 0);
  [[unroll]] for (uint side = 0; side < SIDES; ++side) {
    const uint quad = row_quad_of(unit, side);
    if (BIASED) extras.biases[side] = values[bias + quad];
    if (ending == ADDED) extras.residuals[side] = values[row_of(residual, token) + quad];
  }
  if (!ROTATED) return extras;
  extras.first_position = first_position();
  if (unit / HALF_HEAD < query_heads + kv_heads) {
    extras.cosines = uintBitsToFloat(call[row_of(turns, token) + unit % HALF_HEAD]);
    extras.sines = uintBitsToFloat(call[row_of(turns, token) + HALF_HEAD + unit % HALF_HEAD]);
  }
  return extras;
}

void finish(uint unit, uint token, mat2x4 sums, Extras extras) {
  if (BIASED) sums += extras.biases;
  if (ending == ADDED) sums += extras.residuals;
  if (SIDES == 2 && ending == GATED) {
    values[row_of(y, token) + unit] = swiglu(sums[0], sums[1]);
    return;
  }
  if (ROTATED) {
    sums = mat2x4(sums[0] * extras.cosines - sums[1] * extras.sines, sums[1] * extras.cosines + sums[0] * extras.sines);
  }
  [[unroll]] for (uint side = 0; side < SIDES; ++side) {
    const uint quad = row_quad_of(unit, side);
    const uint head = quad / HEAD_QUADS;
    if (ROTATED && head >= query_heads) {
      const uint row = row_of(cache, extras.first_position + token);
      write_cache(row + (head - query_heads) * HEAD_WORDS, quad % HEAD_QUADS, sums[side]);
    } else if (ending == LOGITS) {
      target[row_of(y, token) + quad] = floatBitsToUint(sums[side]);
    } else {
      values[row_of(y, token) + quad] = sums[side];
    }
  }
}
