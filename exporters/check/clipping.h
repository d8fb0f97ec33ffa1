#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "assay/exporters/check/check.h"
#include "assay/runtime/backend.h"

namespace assay {

/// Counts the activations that lie outside a quantize node's grid, or outside a static KV cache's range.
class ClippingCounter {
 public:
  explicit ClippingCounter(const Program& program);

  /// A Tap.
  void see(int node, Rows value);

  /// Fills in `clipped` and `most_clipped`.
  void report(CheckReport& report) const;

 private:
  /// One range that a value is put in.
  struct Limits {
    std::string name;
    std::vector<float> lowest;  ///< For each channel, or one for all.
    std::vector<float> highest;
    std::uint64_t seen = 0;
    std::uint64_t clipped = 0;
  };

  void add_grid(const Node& node);
  void add_cache(const Program& program, int source, const Tensor& scales);

  std::multimap<int, Limits> limits_;  ///< By the node that gives the value.
};

}  // namespace assay
