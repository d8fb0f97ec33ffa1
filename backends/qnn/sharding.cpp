#include "assay/backends/qnn/sharding.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <sstream>

#include "assay/backends/qnn/call.h"
#include "assay/backends/qnn/chips.h"
#include "assay/runtime/error.h"
#include "assay/runtime/number.h"

namespace assay::qnn {
namespace {

/// The NPU addresses a context with 32 bits.
constexpr double largest_context_bytes = 4e9;

struct Work {
  double bytes = 0;
  double multiplies = 0;
};

Work work_of(const Graph& graph, int begin, int end, const Call& call) {
  Work work;
  for (const Node& node : std::span(graph.nodes).subspan(begin, end - begin)) {
    if (node.op == Op::linear) {
      const Tensor& matrix = graph.tensors[node.tensors[0]];
      const auto weights = static_cast<double>(matrix.elements());
      work.bytes += (matrix.scheme.bits > 4 ? weights : weights / 2) +
                    static_cast<double>(matrix.rows) * matrix.scheme.groups(matrix.columns);
      work.multiplies += weights * call.rows;
    } else if (node.op == Op::attention) {
      work.bytes += 2.0 * graph.nodes[node.inputs[1]].width * call.past;
      work.multiplies += 2.0 * node.width * (call.past + call.rows) * call.rows;
    }
  }
  return work;
}

/// A block takes as long as reading its weights and cache, or as its multiplications, in its slowest call.
std::vector<double> modelled_ms(const Graph& graph, const Recipe& recipe) {
  const Chip& chip = chip_of(recipe);
  const Call longest = calls_of(recipe).back();
  std::vector<double> costs;
  for (const Block& block : std::span(graph.blocks).subspan(1)) {
    const Work work = work_of(graph, block.begin, block.end, longest);
    costs.push_back(
        1000 * std::max(work.bytes / chip.bytes_per_second, work.multiplies / chip.multiplies_per_second));
  }
  return costs;
}

/// The slowest shard's milliseconds, by the number of shards.
std::map<int, double> parse_shard_times(const std::string& text, int most_shards) {
  std::map<int, double> times;
  std::istringstream entries(text);
  for (std::string entry; std::getline(entries, entry, ',');) {
    std::istringstream fields(entry);
    int count = 0;
    char colon = 0;
    double ms = 0;
    if (!(fields >> count >> colon >> ms) || !(fields >> std::ws).eof() || colon != ':' || count < 1 ||
        count > most_shards || ms <= 0) {
      throw InputError("shard_times '{}' is not SHARDS:MS, with 1 to {} shards, such as 1:12.5", entry,
                       most_shards);
    }
    times[count] = ms;
  }
  return times;
}

double slowest(const std::vector<Shard>& shards) {
  return std::ranges::max(shards, {}, &Shard::expected_ms).expected_ms;
}

class Planner {
 public:
  Planner(const Graph& graph, const Recipe& recipe)
      : graph_(graph),
        costs_(modelled_ms(graph, recipe)),
        measured_(parse_shard_times(recipe.option("shard_times"), most_shards())) {}

  int most_shards() const { return static_cast<int>(costs_.size()); }

  /// The measurement with the nearest number of shards corrects the model.
  std::vector<Shard> cut(int count) const {
    std::vector<Shard> shards = modelled(count);
    if (measured_.empty()) return shards;
    const auto& [nearest, ms] = *std::ranges::min_element(
        measured_, {}, [&](const auto& measurement) { return std::abs(measurement.first - count); });
    const double predicted = slowest(modelled(nearest));
    for (Shard& shard : shards) shard.expected_ms = shard.expected_ms / predicted * ms;
    return shards;
  }

  /// When one block alone is past the window, the fewest shards of which none is slower than that.
  std::vector<Shard> fewest_that_fit() const {
    const double limit = std::max(polling_window_ms, slowest(cut(most_shards())));
    int count = 1;
    while (slowest(cut(count)) > limit) ++count;
    return cut(count);
  }

 private:
  std::vector<Shard> modelled(int count) const {
    std::vector<Shard> shards;
    int start = 0;
    for (const int end : balanced_ends(costs_, count)) {
      const Block& first = graph_.blocks[start + 1];
      const Block& last = graph_.blocks[end];
      shards.push_back({first.begin, last.end,
                        &first == &last ? first.name : fmt::format("{} to {}", first.name, last.name),
                        std::accumulate(costs_.begin() + start, costs_.begin() + end, 0.0)});
      start = end;
    }
    return shards;
  }

  const Graph& graph_;
  std::vector<double> costs_;
  std::map<int, double> measured_;
};

}  // namespace

std::vector<int> balanced_ends(std::span<const double> costs, int count) {
  struct Cutting {
    double costliest = std::numeric_limits<double>::infinity();
    std::vector<int> ends;
  };
  // best[n] cuts the first n costs into as many runs as there have been rounds.
  std::vector<Cutting> best(costs.size() + 1);
  best[0].costliest = 0;
  for (int round = 0; round < count; ++round) {
    std::vector<Cutting> next(best.size());
    for (int end = 1; end < std::ssize(best); ++end) {
      double run = 0;
      for (int start = end - 1; start >= 0; --start) {
        run += costs[start];
        const double costliest = std::max(run, best[start].costliest);
        if (costliest < next[end].costliest) next[end] = {costliest, best[start].ends};
      }
      next[end].ends.push_back(end);
    }
    best = std::move(next);
  }
  return best.back().ends;
}

std::vector<Shard> plan_shards(const Graph& graph, const Recipe& recipe) {
  const Planner planner(graph, recipe);
  const std::string asked = recipe.option("num_sharding");
  std::vector<Shard> shards =
      asked == "auto" ? planner.fewest_that_fit()
                      : planner.cut(parse_number("num_sharding", asked, 1, planner.most_shards()));
  for (const Shard& shard : shards) {
    if (work_of(graph, shard.begin, shard.end, {}).bytes > largest_context_bytes) {
      throw InputError("the weights of {} are over the 4 GB of one context binary; raise --num_sharding",
                       shard.blocks);
    }
  }
  return shards;
}

}  // namespace assay::qnn
