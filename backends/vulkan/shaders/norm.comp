#version 450
// RMSNorm. A workgroup takes one run of one token.
#include "interface.glsl"

layout(push_constant) uniform Arguments {
  View x;
  View y;
  uint gain;
  uint width;  // Of a run.
  float epsilon;
};

shared float squares[THREADS];

void main() {
  const uint thread = gl_LocalInvocationIndex;
  const uint quads = (width + 3) / 4;
  const uint from = row_of(x, gl_WorkGroupID.y) + gl_WorkGroupID.x * quads;
  const uint to = row_of(y, gl_WorkGroupID.y) + gl_WorkGroupID.x * quads;

  float sum = 0;
  for (uint quad = thread; quad < quads; quad += THREADS) {
    const vec4 inputs = read_padded(from, quad, width);
    sum += dot(inputs, inputs);
  }
  squares[thread] = sum;
  barrier();
  for (uint others = THREADS / 2; others > 0; others /= 2) {
    if (thread < others) squares[thread] += squares[thread + others];
    barrier();
  }
  const float scale = inversesqrt(squares[0] / width + epsilon);
  for (uint quad = thread; quad < quads; quad += THREADS) {
    values[to + quad] = values[from + quad] * scale * values[gain + quad];
  }
}
