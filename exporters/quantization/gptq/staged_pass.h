#pragma once

#include <map>
#include <span>
#include <vector>

#include "assay/backends/cpu/executor.h"
#include "assay/exporters/quantization/encoded_weights.h"
#include "assay/exporters/quantization/gptq/value_store.h"

namespace assay {

/// Takes all sequences through a graph together, and can stop before any node. It holds only the values that
/// later nodes read, and only the weights of the nodes that are running.
class StagedPass {
 public:
  enum class Arithmetic { as_stored, int16 };

  /// Starts after the embedding, whose rows it takes unrounded. `inputs` has one for each of the graph's
  /// tensors. All arguments must outlive the pass.
  StagedPass(const Graph& graph, std::span<const TensorInput> inputs,
             std::span<const std::vector<Token>> sequences, ValueStore& store, ThreadPool& pool,
             Arithmetic arithmetic);

  /// Runs the nodes before `end` that have not run yet.
  void advance(int end);

  /// Sequences are cut into pieces of a few hundred tokens.
  int pieces() const { return static_cast<int>(pieces_.size()); }

  /// A value that the last node run gave, or that a node still to run reads.
  ValueStore::Sheet& value(int piece, int node) { return pieces_[piece].values.at(node); }

  /// Takes the bytes of a tensor that a node still to run should use.
  ByteSink supply(int tensor) { return weights_.supply(graph_.tensors[tensor]); }

 private:
  struct Piece {
    int position;
    int tokens;
    std::map<int, ValueStore::Sheet> values;
  };

  Rows create(Piece& piece, int node);
  void run(NodeRange range);
  void run_piece(Executor& executor, NodeRange range, Piece& piece);

  const Graph& graph_;
  ValueStore& store_;
  EncodedWeights weights_;
  std::unique_ptr<Kernels> kernels_;
  std::vector<int> last_reader_;
  std::vector<Piece> pieces_;
  Executor::Limits limits_{1, 1};
  int next_ = 1;
};

}  // namespace assay
