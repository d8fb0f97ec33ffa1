#include "assay/harness/worker/sketcher.h"

#include <cstdint>

namespace assay {
namespace {

/// SplitMix64's output function.
std::uint64_t mix(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

}  // namespace

Sketcher::Sketcher(const Graph& graph, int tokens) : tokens_(tokens) {
  for (std::size_t block = 0; block + 1 < graph.blocks.size(); ++block) {
    outputs_[graph.blocks[block].end - 1] = {.sketch = block};
    sketches_.push_back({graph.blocks[block].name, std::vector<double>(buckets)});
  }
}

std::vector<Sketch> Sketcher::sketches() const {
  std::vector<Sketch> seen;
  for (const auto& [node, output] : outputs_) {
    if (output.rows_seen > 0) seen.push_back(sketches_[output.sketch]);
  }
  return seen;
}

void Sketcher::add(int node, Rows value) {
  const auto found = outputs_.find(node);
  if (found == outputs_.end()) return;
  auto& [sketch, position] = found->second;
  for (int row = 0; row < value.count && position < tokens_; ++row, ++position) {
    // The first token's activations can be a thousand times the others', and would drown them.
    if (position == 0) continue;
    for (int channel = 0; channel < value.width; ++channel) {
      const std::uint64_t hash = mix(static_cast<std::uint64_t>(position) * value.width + channel);
      sketches_[sketch].values[hash % buckets] +=
          hash >> 63 != 0 ? -value[row][channel] : value[row][channel];
    }
  }
}

}  // namespace assay
