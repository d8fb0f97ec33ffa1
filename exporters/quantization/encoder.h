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

/// How much the search heeds each column's error, given a mean square for each or for none.
std::vector<float> importance_of(const Tensor& tensor, std::span<const float> mean_square);

/// What encode_tensor() needs for one tensor.
struct TensorInput {
  RowSource source;
  RoundingOptions rounding;
};

/// The largest magnitude among some of a tensor's weights. Throws InputError, naming it, unless they are
/// finite.
float require_finite(const Tensor& tensor, std::span<const float> weights);

/// Reads, converts and packs a tensor a slice at a time, so memory does not grow with its rows. `sink` is
/// called from several threads. Throws InputError, naming the tensor, rather than store anything non-finite.
void encode_tensor(const Tensor& tensor, const RowSource& source, const RoundingOptions& options,
                   ThreadPool& pool, const ByteSink& sink);

/// Chooses the codes for a slice of finite weights. Called from several threads.
using Rounder = std::function<void(int first_row, std::span<const float> weights, CodeRows& result)>;

/// The same with any way of rounding, in slices of a multiple of 16 rows.
void encode_rows(const Tensor& tensor, const RowSource& source, int slice_rows, ThreadPool& pool,
                 const ByteSink& sink, const Rounder& round);

}  // namespace assay
