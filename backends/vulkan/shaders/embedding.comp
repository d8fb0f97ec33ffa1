#version 450
// Unpacks each token's row, if it lies in this slab of the table.
#include "interface.glsl"
#include "weights.glsl"

layout(push_constant) uniform Arguments {
  Matrix table;
  uint first_row;
  uint rows;
  uint quads;
  uint ids;
  View y;
};

void main() {
  const uint quad = gl_GlobalInvocationID.x;
  const uint token = gl_WorkGroupID.y;
  const uint row = call[ids + token / 4][token % 4] - first_row;
  if (quad >= quads || row >= rows) return;
  const Chunk chunk = fetch_chunk(table, row / 4, quad / 8);
  const mat4 rows_of_quad = transpose(weights_of(chunk, fetch_columns(chunk, quad % 8, 0), quad % 8));
  values[row_of(y, token) + quad] = rows_of_quad[row % 4];
}
