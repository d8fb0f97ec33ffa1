#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "assay/backends/cpu/kernels.h"
#include "assay/backends/cpu/plan.h"
#include "assay/runtime/backend.h"

namespace assay {

/// Runs a range of a graph's nodes on the CPU, with supplied weights and kernels. It is the only forward
/// pass: programs, calibration and the float reference all go through it.
class Executor {
 public:
  struct Limits {
    int tokens;   ///< In one run.
    int context;  ///< Positions in the KV cache.
  };

  /// The graph, weights and kernels must outlive the executor.
  Executor(const Graph& graph, NodeRange range, const Weights& weights, Kernels& kernels, Limits limits);

  /// Runs a range that starts with the embedding. `result` receives the last node's last `result.count` rows.
  void run(std::span<const Token> tokens, int position, Rows result);

  /// Runs any other range, from the value of the node before it. `result` may overlap `input`.
  void run(Rows input, int position, Rows result);

  /// Runs a range that reads any earlier nodes, whose values `inputs` has by node. `result` overlaps none.
  void run(const std::map<int, Rows>& inputs, int position, Rows result);

  /// The tap sees every row of every node but the last. While tapped or profiled, nothing is fused.
  void tap(Tap tap) { tap_ = std::move(tap); }
  void profile(Profile* profile) { profile_ = profile; }

 private:
  struct Step {
    NodeRange nodes;
    std::unique_ptr<Projection> projection;
    std::shared_ptr<KvCache> cache;
    bool feeds_next = false;  ///< A norm or SwiGLU that the linears after it can compute for themselves.
  };

  struct Call {
    std::span<const Token> tokens;
    int count = 0;
    int position = 0;
    Rows result;
    const std::map<int, Rows>* inputs = nullptr;
  };

  Step prepare(NodeRange nodes);
  std::shared_ptr<KvCache> make_cache(const Node& node);
  void begin(const Call& call);
  void run_steps();
  void run_step(const Step& step);
  void run_row_operation(int index, int first, int count);
  void run_linears(const Step& step, int rows, bool fused);
  Rows value(int node) const;
  Rows last_rows(int node, int count) const;
  Rows turns(int frequencies);

  const Graph& graph_;
  NodeRange range_;
  const Weights& weights_;
  Kernels& kernels_;
  Limits limits_;
  Plan plan_;
  Mapping arena_;
  std::map<int, std::vector<float>> vectors_;  ///< Gains, biases and the like as fp32, by tensor.
  std::shared_ptr<KvCache> scratch_cache_;
  std::vector<Step> steps_;
  std::vector<Rows> outputs_;
  std::vector<float> turns_;
  int turns_tensor_ = -1;  ///< Whose turns are held for this call.
  Call call_;
  Tap tap_;
  Profile* profile_ = nullptr;
};

}  // namespace assay
