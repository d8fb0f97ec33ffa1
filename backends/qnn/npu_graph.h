#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "assay/runtime/program/graph.h"

namespace assay::qnn {

using Shape = std::vector<std::int64_t>;

inline std::int64_t elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

/// What one step on the NPU does. Arithmetic rounds its result to the step's grid.
enum class Kind : std::uint8_t {
  input,
  constant,
  convert,  ///< To another grid, or to or from floats.
  linear,   ///< (x) by the step's tensor.
  matmul,
  add,
  multiply,
  sigmoid,
  softmax,   ///< Along the last axis.
  rms_norm,  ///< (x, gain), along the last axis.
  reshape,
  transpose,  ///< `axes` is the permutation.
  slice,      ///< `axes` is the start and the end along the last axis.
  concat,     ///< `axes` is the axis.
  append,     ///< A concat of (past, new) rows of a KV cache.
};

/// An operation and the value that it gives.
struct Step {
  Kind kind = Kind::input;
  std::vector<int> inputs;  ///< Earlier steps.
  Shape shape;
  Grid grid;  ///< None for floats.
  Shape axes;
  std::string name;  ///< An input's own; otherwise that of the model's node, for messages.
  int tensor = -1;
  float epsilon = 0;
  std::vector<float> values;  ///< Of a constant.
};

struct Output {
  std::string name;
  int step = 0;
};

/// One shard of a model at one static shape, in the NPU's own operations.
struct NpuGraph {
  std::vector<Step> steps;
  std::vector<Output> outputs;
};

}  // namespace assay::qnn
