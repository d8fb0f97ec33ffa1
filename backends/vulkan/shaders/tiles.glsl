// The frame of a linear for many tokens. A workgroup of 16 * LANES threads gives LANES units for 16 * TOKENS tokens. It
// unpacks QUADS quads of columns at a time into shared memory, and fetches the next ones while it multiplies.
#include "linear.glsl"

const uint TEAMS = 16;
const uint ROW_QUADS = 2 * LANES;  // The first side of each unit, then the second.
const uint DEPTH = QUADS / 8;      // In chunks.
const uint FETCHES = TEAMS * TOKENS * 8 / THREADS;

// The shader that includes this defines these.
void clear_sums();
void store_weights(uint column, uint row_quad, vec4 rows);
void store_inputs(uint token, uint quad, vec4 inputs);
void multiply_tiles(uint lane, uint team);
// A lane's unit for the team's token among the next 16. The others move down, so that all can stay in registers.
mat2x4 take_sums(uint lane, uint team, uint turn);

// A thread's share of each of the next chunks: a quad of columns for a quad of rows, and one for some tokens.
Chunk next_chunks[DEPTH];
Columns next_columns[DEPTH];
vec4 next_inputs[DEPTH * FETCHES];

void fetch_share(uint slot, uint row_quad, uint first_token, uint index) {
  const uint thread = gl_LocalInvocationIndex;
  next_chunks[slot] = fetch_chunk(matrix, row_quad, index);
  next_columns[slot] = fetch_columns(next_chunks[slot], thread / ROW_QUADS, 0);
  [[unroll]] for (uint i = 0; i < FETCHES; ++i) {
    const uint token = min(first_token + (i * THREADS + thread) / 8, tokens - 1);
    next_inputs[slot * FETCHES + i] = read_padded(row_of(x, token), 8 * index + thread % 8, columns);
  }
}

void store_share(uint slot, bool past_end) {
  const uint thread = gl_LocalInvocationIndex;
  const uint quad = thread / ROW_QUADS;
  const mat4 unpacked = weights_of(next_chunks[slot], next_columns[slot], quad);
  [[unroll]] for (uint i = 0; i < 4; ++i) store_weights(32 * slot + 4 * quad + i, thread % ROW_QUADS, unpacked[i]);
  [[unroll]] for (uint i = 0; i < FETCHES; ++i) {
    const vec4 inputs = past_end ? vec4(0) : next_inputs[slot * FETCHES + i];
    store_inputs((i * THREADS + thread) / 8, 8 * slot + thread % 8, inputs);
  }
}

void main() {
  const uint thread = gl_LocalInvocationIndex;
  const uint lane = thread % LANES;
  const uint team = thread / LANES;
  const uint unit = gl_WorkGroupID.x * LANES + lane;
  const uint first_token = gl_WorkGroupID.y * TEAMS * TOKENS;
  const uint row_quad = row_quad_of(min(unit, units - 1), team % 2);
  const uint chunks = (columns + 31) / 32;

  clear_sums();
  for (uint first = 0; first < chunks + DEPTH; first += DEPTH) {
    [[unroll]] for (uint i = 0; i < DEPTH; ++i) fetch_share(i, row_quad, first_token, min(first + i, chunks - 1));
    if (first > 0) multiply_tiles(lane, team);
    barrier();
    [[unroll]] for (uint i = 0; i < DEPTH; ++i) store_share(i, i > 0 && first + i >= chunks);
    barrier();
  }

  for (uint turn = 0; turn < TOKENS; ++turn) {
    const uint token = first_token + turn * TEAMS + team;
    const mat2x4 sums = take_sums(lane, team, turn);
    if (unit < units && token < tokens) finish(unit, token, sums, fetch_extras(unit, token));
  }
}
