#version 450
// An addition or SwiGLU that no linear could take on.
#include "interface.glsl"

layout(push_constant) uniform Arguments {
  View a;
  View b;
  View y;
  uint quads;
  uint gated;
};

void main() {
  const uint quad = gl_GlobalInvocationID.x;
  const uint token = gl_WorkGroupID.y;
  if (quad >= quads) return;
  const vec4 first = values[row_of(a, token) + quad];
  const vec4 second = values[row_of(b, token) + quad];
  values[row_of(y, token) + quad] = gated != 0 ? swiglu(first, second) : first + second;
}
