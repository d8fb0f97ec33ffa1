#pragma once

#include <functional>
#include <span>

#include "assay/backends/cpu/thread_pool.h"
#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/exporters/quantization/rounding.h"

namespace assay {

/// Fills `values` with whole rows of a tensor from `first_row` on. Called from several threads.
using RowSource = std::function<void(int first_row, std::span<float> values)>;

/// The rows of one of build_decoder()'s tensors.
RowSource source_of(const Checkpoint& checkpoint, const Tensor& tensor);

struct RoundingOptions {
  Algorithm algorithm = Algorithm::search;
  std::span<const float> mean_square;  ///< Of each input channel, when calibrated.
};

/// What encode_tensor() needs for one tensor.
struct TensorInput {
  RowSource source;
  RoundingOptions rounding;
};

/// Reads, converts and packs a tensor a slice at a time, so memory does not grow with its rows. `sink` is
/// called from several threads. Throws InputError, naming the tensor, rather than store anything non-finite.
void encode_tensor(const Tensor& tensor, const RowSource& source, const RoundingOptions& options,
                   ThreadPool& pool, const ByteSink& sink);

}  // namespace assay
