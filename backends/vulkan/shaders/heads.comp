#version 450
// RoPE, a write to the cache, or both, for up to three values at once. A thread gives one quad.
#include "interface.glsl"
#include "cache.glsl"

struct Part {
  View x;
  View y;  // In the cache if `cached`.
  uint heads;
  uint rotated;
  uint cached;
  uint scales;  // For INT8_STATIC.
};

layout(push_constant) uniform Arguments {
  View turns;
  Part parts[3];
};

const uint PAIRS = 2 * HEAD_QUADS;

float turn(uint token, uint index) { return uintBitsToFloat(call[row_of(turns, token) + index / 4][index % 4]); }

// Channel by channel, since half a head need not be whole quads.
vec4 read_quad(Part part, uint token, uint head, uint quad) {
  const uint start = row_of(part.x, token) + head * HEAD_QUADS;
  vec4 result = values[start + quad];
  if (part.rotated == 0) return result;
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    const uint channel = 4 * quad + i;
    const uint partner = (channel + PAIRS) % (2 * PAIRS);
    const float across = values[start + partner / 4][partner % 4] * turn(token, PAIRS + channel % PAIRS);
    result[i] = result[i] * turn(token, channel % PAIRS) + (channel < PAIRS ? -across : across);
  }
  return result;
}

float largest_in_head(Part part, uint token, uint head) {
  vec4 largest = vec4(1e-30);
  for (uint quad = 0; quad < HEAD_QUADS; ++quad) largest = max(largest, abs(read_quad(part, token, head, quad)));
  return max(max(largest.x, largest.y), max(largest.z, largest.w));
}

void main() {
  const Part part = parts[gl_WorkGroupID.z];
  const uint index = gl_GlobalInvocationID.x;
  const uint head = index / HEAD_QUADS;
  const uint quad = index % HEAD_QUADS;
  const uint token = gl_WorkGroupID.y;
  if (head >= part.heads) return;

  vec4 result = read_quad(part, token, head, quad);
  if (part.cached == 0) {
    values[row_of(part.y, token) + index] = result;
    return;
  }
  const uint cached_head = row_of(part.y, first_position() + token) + head * HEAD_WORDS;
  if (CACHE_TYPE == INT8_STATIC) result /= values[part.scales + index];
  if (CACHE_TYPE == INT8) {
    const float largest = largest_in_head(part, token, head);
    if (quad == 0) write_cache_scale(cached_head, largest / 127);
    result *= 127 / largest;
  }
  write_cache(cached_head, quad, result);
}
