#pragma once

#include <functional>
#include <span>
#include <vector>

#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/runtime/backend.h"
#include "assay/runtime/progress.h"

namespace assay {

/// Runs a checkpoint in fp32 without exporting it. All sequences pass through one block before the next
/// block's weights are read, so memory follows one block and the tokens, never the layer count.
class FloatModel {
 public:
  struct Options {
    int chunk = 256;  ///< Tokens in one forward pass.
    int threads = 0;  ///< 0 means default_threads().
    Progress progress;
    bool exact = true;  ///< False lets the linears run in int16, which is quicker, and enough for statistics.

    /// Sees every node before the head's product, for each chunk of each sequence in order.
    std::function<void(int sequence, int position, int node, Rows value)> tap;

    /// Receives the logits that follow each token, for each sequence in order. Empty skips the head.
    std::function<void(int sequence, int position, Rows logits)> logits;
  };

  explicit FloatModel(const Checkpoint& checkpoint);

  /// Its nodes and blocks are those of every program exported from the checkpoint.
  const Graph& graph() const { return graph_; }

  /// Each sequence starts at position 0.
  void run(std::span<const std::vector<Token>> sequences, const Options& options) const;

 private:
  const Checkpoint& checkpoint_;
  Graph graph_;
};

}  // namespace assay
