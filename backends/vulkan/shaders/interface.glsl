// What the host gives every shader. plan/dispatch.h is the other side.
//
// Everything is addressed in words of 16 bytes. A quad is four consecutive channels, rows or columns.
#extension GL_EXT_control_flow_attributes : require

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint THREADS = 128;
layout(constant_id = 2) const uint BITS = 4;
layout(constant_id = 3) const bool SYMMETRIC = false;
layout(constant_id = 4) const uint FLOAT_TYPE = 0;
layout(constant_id = 5) const uint CACHE_TYPE = 0;
layout(constant_id = 6) const uint HEAD_QUADS = 16;
layout(constant_id = 7) const bool RAGGED = true;
layout(constant_id = 8) const bool NORMALIZE = false;
layout(constant_id = 9) const uint SIDES = 2;
layout(constant_id = 10) const uint LANES = 8;
layout(constant_id = 11) const uint QUADS = 8;
layout(constant_id = 12) const uint TOKENS = 4;
layout(constant_id = 13) const uint SPLITS = 1;
layout(constant_id = 14) const bool BIASED = false;

const uint FP32 = 0, FP16 = 1, BF16 = 2, INT8 = 3, INT8_STATIC = 4;

// The first position, the token ids, and each token's cosines and sines.
layout(binding = 0) readonly buffer Call { uvec4 call[]; };
// The model's vectors, then the activations.
layout(binding = 1) buffer Values { vec4 values[]; };
layout(binding = 2) readonly buffer Weights { uvec4 weights[]; };
// A page of the KV cache, or the logits.
layout(binding = 3) buffer Target { uvec4 target[]; };

// A row for each token.
struct View {
  uint start;
  uint stride;
};

uint row_of(View view, uint token) { return view.start + token * view.stride; }

uint first_position() { return call[0].x; }

// A row's padding holds anything, so it reads as zero.
vec4 read_padded(uint row, uint quad, uint width) {
  const vec4 x = values[row + quad];
  return RAGGED ? mix(vec4(0), x, lessThan(4 * quad + uvec4(0, 1, 2, 3), uvec4(width))) : x;
}

// Of consecutive floats of one type, the quad of that number, given the word that holds it.
vec4 widen(uint type, uvec4 word, uint quad) {
  if (type == FP32) return uintBitsToFloat(word);
  const uvec2 pairs = quad % 2 == 0 ? word.xy : word.zw;
  if (type == FP16) return vec4(unpackHalf2x16(pairs.x), unpackHalf2x16(pairs.y));
  return uintBitsToFloat(uvec4(pairs << 16, pairs & 0xffff0000u).xzyw);
}

// Metal compiles with fast math, where nothing may be infinite.
vec4 swiglu(vec4 gate, vec4 up) { return gate / (1 + exp(min(-gate, 80))) * up; }
