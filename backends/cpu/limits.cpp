#include "assay/backends/cpu/limits.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "assay/backends/cpu/isa.h"
#include "assay/backends/cpu/limit_ops.h"
#include "assay/backends/cpu/plan.h"
#include "assay/backends/cpu/thread_pool.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

/// The best rate of several rounds in which each thread does work(its index).
template <class Work>
double best_rate(ThreadPool& pool, Work work) {
  constexpr int rounds = 8;
  std::vector<double> done(pool.threads());
  double best = 0;
  for (int round = 0; round < rounds; ++round) {
    const Stopwatch stopwatch;
    pool.for_each(pool.threads(), [&](int task, int) { done[task] = work(task); });
    best = std::max(best, std::reduce(done.begin(), done.end()) / stopwatch.seconds());
  }
  return best;
}

}  // namespace

std::string describe(const HardwareLimits& limits) {
  return fmt::format("reads {:.1f} GB/s, fp32 {:.0f} GFLOP/s, int8 {:.0f} GOP/s", limits.read_bytes / 1e9,
                     limits.float_operations / 1e9, limits.int8_operations / 1e9);
}

HardwareLimits measure_limits(int threads) {
  constexpr int rounds = 1'000'000;
  const auto ops = compiled_for<LimitOps>(chosen_isa());
  ThreadPool pool(threads);
  const Mapping memory(std::size_t{512} << 20);
  const std::size_t share = memory.size() / pool.threads() / 4096 * 4096;
  pool.for_each(pool.threads(), [&](int task, int) { std::memset(memory.data() + task * share, 1, share); });
  return {best_rate(pool, [&](int task) { return ops.read(memory.data() + task * share, share); }),
          best_rate(pool, [&](int) { return ops.multiply_floats(rounds); }),
          best_rate(pool, [&](int) { return ops.multiply_int8(rounds); })};
}

Profile least_times(const Graph& graph, const HardwareLimits& limits, int position, int tokens) {
  if (graph.kv == KvMode::off) tokens += std::exchange(position, 0);
  const Plan plan = make_plan(graph, {0, static_cast<int>(graph.nodes.size())});
  const double end = position + tokens;
  Profile times;
  double attention_operations = 0;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const double rows = plan.values[i].tail ? 1 : tokens;
    if (node.op == Op::attention) attention_operations += 4.0 * node.width * rows * (end - (rows - 1) / 2);
    if (node.op != Op::linear) continue;
    const Tensor& matrix = graph.tensors[node.tensors[0]];
    const double rate = matrix.scheme.activation_bits > 0 ? limits.int8_operations : limits.float_operations;
    times["linear"] += std::max(static_cast<double>(matrix.bytes()) / limits.read_bytes,
                                2 * rows * static_cast<double>(matrix.elements()) / rate);
  }
  times["attention"] = std::max(end * static_cast<double>(graph.cache_bytes_per_token()) / limits.read_bytes,
                                attention_operations / limits.float_operations);
  return times;
}

}  // namespace assay
