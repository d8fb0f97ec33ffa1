#version 450
// Combines attention over parts of the cache. Each part left its result, then the log of its softmax's denominator.
#include "interface.glsl"

layout(push_constant) uniform Arguments {
  View partials;
  View y;
  uint heads;
};

void main() {
  const uint index = gl_GlobalInvocationID.x;
  const uint head = index / HEAD_QUADS;
  const uint token = gl_WorkGroupID.y;
  if (head >= heads) return;
  const uint first = row_of(partials, token) + head * SPLITS * (HEAD_QUADS + 1);

  float highest = -1e30;
  [[unroll]] for (uint split = 0; split < SPLITS; ++split) {
    highest = max(highest, values[first + split * (HEAD_QUADS + 1) + HEAD_QUADS].x);
  }
  float total = 0;
  vec4 sum = vec4(0);
  [[unroll]] for (uint split = 0; split < SPLITS; ++split) {
    const uint partial = first + split * (HEAD_QUADS + 1);
    const float weight = exp(values[partial + HEAD_QUADS].x - highest);
    total += weight;
    sum += weight * values[partial + index % HEAD_QUADS];
  }
  values[row_of(y, token) + index] = sum / total;
}
