#include "assay/exporters/quantization/encoded_weights.h"

#include <cstring>

#include "assay/runtime/error.h"

namespace assay {

const std::byte* EncodedWeights::data(const Tensor& tensor) const {
  if (!tensors_.contains(&tensor)) {
    const TensorInput input = inputs_(tensor);
    encode_tensor(tensor, input.source, input.rounding, pool_, supply(tensor));
  }
  return tensors_.at(&tensor).data();
}

ByteSink EncodedWeights::supply(const Tensor& tensor) const {
  const Mapping& memory = tensors_[&tensor] = Mapping(tensor.bytes());
  return [start = memory.data()](std::uint64_t offset, std::span<const std::byte> bytes) {
    std::memcpy(start + offset, bytes.data(), bytes.size());
  };
}

void embed(const Tensor& table, const RowSource& source, std::span<const Token> tokens, Rows result) {
  for (int i = 0; i < result.count; ++i) {
    if (tokens[i] < 0 || tokens[i] >= table.rows) {
      throw InputError("token id {} is outside the model's vocabulary of {}", tokens[i], table.rows);
    }
    source(tokens[i], result[i]);
  }
}

}  // namespace assay
