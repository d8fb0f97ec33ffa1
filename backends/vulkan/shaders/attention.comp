#version 450
// Causal attention over the cache. A workgroup takes one head of TOKENS queries, a tile of positions at a time.
//
// In a tile, each thread first multiplies QUADS quads of one key. Then it weighs one quad of QUADS values, with a
// running softmax of its own; the threads that share a quad combine theirs at the end. Workgroups along z take turns at
// the tiles, and leave their results for merge.comp.
#include "interface.glsl"
#include "cache.glsl"

layout(push_constant) uniform Arguments {
  View q;
  View y;
  View cache;
  uint tokens;
  uint skipped;  // Tokens of this pass that come before the first query.
  uint group;    // Query heads for each KV head.
  uint kv_heads;
  uint reach;       // Positions that the cache has room for, at least.
  uint key_scales;  // For INT8_STATIC.
  uint value_scales;
};

const uint PARTS = HEAD_QUADS / QUADS;
const uint SLICES = THREADS / HEAD_QUADS;
const uint TILE = SLICES * QUADS;

// Both are finite, for Metal's sake, and exp(MASKED - LOWEST) is zero.
const float LOWEST = -1e29, MASKED = -1e30;

shared float scores[TOKENS * THREADS];
shared vec4 shared_sums[THREADS];
shared vec2 shared_softmax[SLICES + 1];

struct Softmax {
  float highest;
  float total;
  vec4 sum;
};

uint thread, head, kv_head, first_token;

// The cache is read without waiting to learn how full it is. What lies past the last token is masked afterwards.
uint cached_head(uint position, uint index) { return row_of(cache, min(position, reach - 1)) + index * HEAD_WORDS; }

void score_keys(uint position, uint first_query, uint last) {
  const uint key_head = cached_head(position, kv_head);
  const uint first_quad = thread % PARTS * QUADS;
  vec4 key[QUADS];
  [[unroll]] for (uint i = 0; i < QUADS; ++i) {
    key[i] = read_cache(key_head, first_quad + i);
    if (CACHE_TYPE == INT8_STATIC) key[i] *= values[key_scales + kv_head * HEAD_QUADS + first_quad + i];
  }
  [[unroll]] for (uint token = 0; token < TOKENS; ++token) {
    const uint query = row_of(q, min(first_token + token, tokens - 1)) + head * HEAD_QUADS + first_quad;
    vec4 products = vec4(0);
    [[unroll]] for (uint i = 0; i < QUADS; ++i) products = fma(values[query + i], key[i], products);
    const float score = dot(products, vec4(inversesqrt(4.0 * HEAD_QUADS)));
    scores[token * THREADS + thread] = position <= min(first_query + token, last) ? score : MASKED;
  }
}

void weigh_values(inout Softmax softmax, uint first_score, vec4 quads[QUADS]) {
  float own[QUADS];
  float highest = softmax.highest;
  [[unroll]] for (uint i = 0; i < QUADS; ++i) {
    own[i] = 0;
    [[unroll]] for (uint part = 0; part < PARTS; ++part) own[i] += scores[first_score + i * PARTS + part];
    highest = max(highest, own[i]);
  }
  const float decay = exp(softmax.highest - highest);
  softmax = Softmax(highest, softmax.total * decay, softmax.sum * decay);
  [[unroll]] for (uint i = 0; i < QUADS; ++i) {
    const float weight = exp(own[i] - highest);
    softmax.total += weight;
    softmax.sum += weight * quads[i];
  }
}

Softmax combine_slices() {
  Softmax all = Softmax(LOWEST, 1e-30, vec4(0));
  for (uint slice = 0; slice < SLICES; ++slice) all.highest = max(all.highest, shared_softmax[slice].x);
  for (uint slice = 0; slice < SLICES; ++slice) {
    const float weight = exp(shared_softmax[slice].x - all.highest);
    all.total += weight * shared_softmax[slice].y;
    all.sum += weight * shared_sums[slice * HEAD_QUADS + thread];
  }
  return all;
}

void write_result(uint token, Softmax softmax) {
  vec4 result = softmax.sum / softmax.total;
  if (CACHE_TYPE == INT8_STATIC) result *= values[value_scales + kv_head * HEAD_QUADS + thread];
  const uint splits = gl_NumWorkGroups.z;
  if (splits == 1) {
    values[row_of(y, token) + head * HEAD_QUADS + thread] = result;
    return;
  }
  const uint partial = row_of(y, token) + (head * splits + gl_WorkGroupID.z) * (HEAD_QUADS + 1);
  values[partial + thread] = result;
  if (thread == 0) values[partial + HEAD_QUADS].x = softmax.highest + log(softmax.total);
}

void main() {
  thread = gl_LocalInvocationIndex;
  head = gl_WorkGroupID.x;
  kv_head = head / group;
  first_token = gl_WorkGroupID.y * TOKENS;
  const uint queries = min(TOKENS, tokens - first_token);
  const uint first_query = first_position() + skipped + first_token;
  const uint last = first_query + queries - 1;
  const uint slice = min(thread / HEAD_QUADS, SLICES - 1);  // Threads left over repeat the last slice's work.

  Softmax softmax[TOKENS];
  [[unroll]] for (uint token = 0; token < TOKENS; ++token) softmax[token] = Softmax(LOWEST, 0, vec4(0));

  uint tile = gl_WorkGroupID.z * TILE;
  do {
    const uint first_value = tile + slice * QUADS;
    vec4 quads[QUADS];
    [[unroll]] for (uint i = 0; i < QUADS; ++i) {
      quads[i] = read_cache(cached_head(first_value + i, kv_heads + kv_head), thread % HEAD_QUADS);
    }
    score_keys(tile + thread / PARTS, first_query, last);
    [[unroll]] for (uint i = 0; i < QUADS; ++i) quads[i] = mix(quads[i], vec4(0), bvec4(first_value + i > last));
    barrier();
    [[unroll]] for (uint token = 0; token < TOKENS; ++token) {
      weigh_values(softmax[token], token * THREADS + slice * HEAD_QUADS, quads);
    }
    barrier();
    tile += gl_NumWorkGroups.z * TILE;
  } while (tile <= last);

  for (uint token = 0; token < queries; ++token) {
    if (token > 0) barrier();
    shared_sums[thread] = softmax[0].sum;
    if (thread % HEAD_QUADS == 0) shared_softmax[thread / HEAD_QUADS] = vec2(softmax[0].highest, softmax[0].total);
    barrier();
    if (thread < HEAD_QUADS) write_result(first_token + token, combine_slices());
    [[unroll]] for (uint later = 1; later < TOKENS; ++later) softmax[later - 1] = softmax[later];
  }
}
