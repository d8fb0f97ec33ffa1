#pragma once

#include <map>
#include <string>
#include <vector>

#include "assay/exporters/activations/histogram.h"
#include "assay/exporters/calibration/calibration.h"

namespace assay {

/// What a static recipe must know of one value.
struct ValueRange {
  Range seen;              ///< For RoPE's output, what its pairs could reach at any position.
  Range kept;              ///< The part of that which the observer would give an 8-bit grid.
  float usual_size = 0;    ///< The geometric mean of each token's RMS, which a few huge tokens hardly move.
  float longest_head = 0;  ///< For RoPE's output: the greatest length of a head.

  bool operator==(const ValueRange&) const = default;
};

/// By the name of the node that gives the value.
using Ranges = std::map<std::string, ValueRange>;

/// Finds the range of every value of a model, while calibration runs it.
class RangeObserver {
 public:
  /// The recipe says which values may get 8 bits, and names the observer. The checkpoint must outlive this.
  RangeObserver(const Checkpoint& checkpoint, const Recipe& recipe);

  /// A CalibrationOptions::watch.
  void see(int position, int node, Rows value);

  /// Throws InputError, naming the value, when one was never seen or is not finite.
  Ranges ranges(int threads) const;

 private:
  struct Value {
    bool counted = false;  ///< Whether it needs a histogram.
    Histogram histogram;
    Range seen;
    double log_sizes = 0;
    int tokens = 0;
    float longest_head = 0;

    void see(std::span<const float> row);
  };

  void see_rope(Value& value, std::span<const float> row, int head_dim);
  ValueRange range_of(const Node& node, const Value& value) const;
  Value logits(int threads) const;

  const Checkpoint& checkpoint_;
  Graph graph_;
  std::string observer_;
  std::vector<Value> values_;       ///< By node.
  std::vector<float> head_inputs_;  ///< Of a sample of the tokens.
  std::vector<float> lengths_;
};

}  // namespace assay
