#pragma once

#include <functional>
#include <map>

#include "assay/exporters/quantization/encoder.h"
#include "assay/runtime/backend.h"

namespace assay {

/// Weights in memory, each tensor encoded when it is first asked for.
class EncodedWeights : public Weights {
 public:
  using Inputs = std::function<TensorInput(const Tensor&)>;

  EncodedWeights(Inputs inputs, ThreadPool& pool) : inputs_(std::move(inputs)), pool_(pool) {}

  const std::byte* data(const Tensor& tensor) const override;

  /// For a tensor that the caller encodes: where its bytes go.
  ByteSink supply(const Tensor& tensor) const;

  /// Frees the tensor's bytes.
  void forget(const Tensor& tensor) { tensors_.erase(&tensor); }

 private:
  Inputs inputs_;
  ThreadPool& pool_;
  mutable std::map<const Tensor*, Mapping> tensors_;
};

/// Reads only the tokens' rows of a table, so that memory does not follow the vocabulary. Throws InputError
/// on an id that has none.
void embed(const Tensor& table, const RowSource& source, std::span<const Token> tokens, Rows result);

}  // namespace assay
