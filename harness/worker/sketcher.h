#pragma once

#include <map>
#include <vector>

#include "assay/harness/protocol/messages.h"
#include "assay/runtime/backend.h"

namespace assay {

/// Makes a count sketch of each block's output over a sequence. Its hash is part of the protocol, since
/// sketches from different builds are compared.
class Sketcher {
 public:
  static constexpr int buckets = 128;

  /// The last block gives the logits, and is left out.
  Sketcher(const Graph& graph, int tokens);

  /// Takes a node's next rows.
  void add(int node, Rows value);

  /// Of the blocks whose output it was given. An engine may keep some to itself.
  std::vector<Sketch> sketches() const;

 private:
  struct Output {
    std::size_t sketch = 0;
    int rows_seen = 0;
  };

  int tokens_;
  std::map<int, Output> outputs_;
  std::vector<Sketch> sketches_;
};

}  // namespace assay
