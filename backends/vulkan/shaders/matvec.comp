#version 450
// A linear for one token. A workgroup gives LANES units; the threads of a lane share its columns, QUADS at a time.
//
// A step is bound by latency, so no load waits for another. A norm's scale is therefore applied last, to the sums.
#include "interface.glsl"
#include "linear.glsl"

const uint SLICES = THREADS / LANES;
const uint FAN = 8;  // Slices that gather the others, and that the first then gathers.

shared vec4 shared_sums[SIDES * THREADS];
shared float shared_squares[THREADS];

mat2x4 sums = mat2x4(0);
float squares = 0;

void add_columns(uint unit, uint token, uint first) {
  Chunk chunks[2];
  [[unroll]] for (uint side = 0; side < SIDES; ++side) {
    chunks[side] = fetch_chunk(matrix, row_quad_of(unit, side), first / 8);
  }
  mat2x4 products = mat2x4(0);
  vec4 totals = vec4(0);
  [[unroll]] for (uint step = 0; step < QUADS; ++step) {
    vec4 inputs = read_padded(row_of(x, token), first + step, columns);
    if (NORMALIZE) {
      squares += dot(inputs, inputs);
      inputs *= values[gain + first + step];
    }
    totals += inputs;
    [[unroll]] for (uint side = 0; side < SIDES; ++side) {
      const Columns fetched = fetch_columns(chunks[side], first % 8, step);
      products[side] = accumulate(products[side], levels_of(chunks[side], fetched, first % 8, step), inputs);
    }
  }
  const float total = totals.x + totals.y + totals.z + totals.w;
  [[unroll]] for (uint side = 0; side < SIDES; ++side) {
    const Affine affine = affine_of(chunks[side]);
    sums[side] += products[side] * affine.scale + total * affine.offset;
  }
}

void share(uint thread) {
  [[unroll]] for (uint side = 0; side < SIDES; ++side) shared_sums[side * THREADS + thread] = sums[side];
  if (NORMALIZE) shared_squares[thread] = squares;
}

void gather(uint thread, uint count, uint stride) {
  [[unroll]] for (uint i = 1; i < count; ++i) {
    [[unroll]] for (uint side = 0; side < SIDES; ++side) {
      sums[side] += shared_sums[side * THREADS + thread + i * stride];
    }
    if (NORMALIZE) squares += shared_squares[thread + i * stride];
  }
}

void main() {
  const uint thread = gl_LocalInvocationIndex;
  const uint slice = thread / LANES;
  const uint wanted = gl_WorkGroupID.x * LANES + thread % LANES;
  const uint unit = min(wanted, units - 1);
  const uint token = gl_WorkGroupID.y;

  Extras extras;
  if (slice == 0) extras = fetch_extras(unit, token);
  for (uint first = slice * QUADS; 4 * first < columns; first += SLICES * QUADS) add_columns(unit, token, first);

  if (slice >= FAN) share(thread);
  barrier();
  if (slice < FAN) {
    gather(thread, SLICES / FAN, FAN * LANES);
    share(thread);
  }
  barrier();
  if (slice != 0 || wanted != unit) return;
  gather(thread, FAN, LANES);
  finish(unit, token, NORMALIZE ? sums * inversesqrt(squares / columns + epsilon) : sums, extras);
}
