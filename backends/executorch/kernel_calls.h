#pragma once

#include <utility>

#include "assay/backends/executorch/method.h"
#include "assay/backends/executorch/storage.h"
#include "assay/runtime/program/graph.h"

namespace assay::pte {

/// What the delegate cannot do, as calls of ExecuTorch's own kernels.
class KernelCalls {
 public:
  /// Gives the method its inputs: the ids [1, tokens] and, with a cache, the first one's position [1].
  KernelCalls(const Graph& graph, int context, Method& method, Storage& storage);

  /// [1, tokens, width].
  Slot embedding(int table);

  /// The cosines and the sines of each token's angles, both [tokens, frequencies].
  std::pair<Slot, Slot> turns(int frequencies);

  /// Of [1, tokens, ...], the last.
  Slot last_token(Slot x);

  /// Each is [1, tokens, heads, head_dim], but `q` and the result may hold the last token alone.
  Slot attention(Slot q, Slot k, Slot v);

 private:
  struct Quantized {
    Slot codes;
    Slot zero_points;
    Slot scales;
  };

  Slot swap_neighbours(Slot x);
  Quantized quantize(Slot x);

  /// Writes the call's tokens into a new cache, and gives the cache.
  Slot cached(Slot x);
  Quantized cached(const Quantized& x);

  Shape shape(Slot slot) const { return method_.tensor(slot).shape; }

  const Graph& graph_;
  int context_;
  Method& method_;
  Storage& storage_;
  Slot ids_;
  Slot start_;  ///< The position of the call's first token.
  Slot end_;    ///< The position after its last.
};

}  // namespace assay::pte
