#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "assay/backends/qnn/call.h"
#include "assay/backends/qnn/npu_graph.h"

namespace assay::qnn {

/// An input or output of a shard.
struct Port {
  std::string name;
  Shape shape;
  Grid grid;

  std::size_t bytes() const { return elements(shape) * grid.bits / 8; }
};

/// A half of a KV cache. Its value is its place among the inputs of attention.
enum class Half : std::uint8_t { keys = 1, values = 2 };
inline constexpr std::array halves{Half::keys, Half::values};

/// The axis along which a half's positions lie. Each is stored as its product with the queries reads it:
/// keys as [head, channel, position] and values as [head, position, channel].
constexpr int position_axis(Half half) { return half == Half::keys ? 2 : 1; }

/// The grid of the scores once they are masked. Every masked score saturates to its lowest code, so nothing
/// that padding or an unused cache slot holds can reach a result.
Grid masked_grid(const Node& attention);

/// What crosses between the CPU and the NPU in one call, on which the compiler and the engine must agree.
/// None of it depends on where the shards are cut.
class Ports {
 public:
  /// Throws InputError unless all the graph's layers can share one mask and one table of rotations.
  Ports(const Graph& graph, Call call);

  const Call& call() const { return call_; }
  const Tensor& frequencies() const { return graph_.tensors[frequencies_]; }

  /// The last value of a block.
  Port value(int node) const;

  /// For each token, by channel of a head. The sines of a head's first half are negated.
  Port cosines() const;
  Port sines() const;

  /// Added to the scores: the call's rows once for each query head of a group, by past and new positions.
  Port mask() const;

  Port past(int attention, Half half) const;
  Port fresh(int attention, Half half) const;

 private:
  Port cache(const char* age, int attention, Half half, int positions) const;

  const Graph& graph_;
  Call call_;
  int frequencies_ = -1;
  int group_ = -1;
  float mask_depth_ = 0;
};

}  // namespace assay::qnn
