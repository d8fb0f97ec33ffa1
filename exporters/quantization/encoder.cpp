#include "assay/exporters/quantization/encoder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "assay/exporters/model/decoder.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/mapping.h"

namespace assay {
namespace {

// A slice, as floats and as codes, fits a level-2 cache.
constexpr int slice_weights = 1 << 16;

// Channels that the text left quiet still matter on other text, so each keeps this share of the mean.
constexpr double importance_floor = 0.02;

/// NaN when any value is. Compared as integers, which the compiler can vectorize.
float largest_magnitude(std::span<const float> values) {
  std::int32_t largest = 0;
  for (const float value : values)
    largest = std::max(largest, std::bit_cast<std::int32_t>(value) & 0x7fffffff);
  return std::bit_cast<float>(largest);
}

void require_storable(const Tensor& tensor, float largest) {
  const DType type = tensor.scheme.float_type;
  if (!std::isfinite(round_to(type, largest))) {
    throw InputError("tensor '{}' has values too large for {}; choose another dtype", tensor.name,
                     name_of(type));
  }
}

}  // namespace

std::vector<float> importance_of(const Tensor& tensor, std::span<const float> mean_square) {
  std::vector<float> importance(tensor.columns, 1);
  if (mean_square.empty()) return importance;
  const auto usable = [](float value) { return std::isfinite(value) && value >= 0; };
  if (mean_square.size() != importance.size() || !std::ranges::all_of(mean_square, usable)) {
    throw InputError("the calibration statistics for '{}' are not finite, or not this model's", tensor.name);
  }
  const double mean = std::accumulate(mean_square.begin(), mean_square.end(), 0.0) / tensor.columns;
  if (mean == 0) return importance;
  std::ranges::transform(mean_square, importance.begin(),
                         [&](float value) { return value / mean + importance_floor; });
  return importance;
}

RowSource source_of(const Checkpoint& checkpoint, const Tensor& tensor) {
  if (tensor.name == rope_tensor) {
    return [&](int, std::span<float> values) {
      std::ranges::copy(rope_frequencies(checkpoint.config()), values.begin());
    };
  }
  return [&](int first_row, std::span<float> values) { checkpoint.read(tensor.name, first_row, values); };
}

float require_finite(const Tensor& tensor, std::span<const float> weights) {
  const float largest = largest_magnitude(weights);
  if (!std::isfinite(largest)) throw InputError("tensor '{}' holds NaN or infinity", tensor.name);
  return largest;
}

void encode_tensor(const Tensor& tensor, const RowSource& source, const RoundingOptions& options,
                   ThreadPool& pool, const ByteSink& sink) {
  const std::vector<float> importance = importance_of(tensor, options.mean_square);
  const int slice_rows = static_cast<int>(round_up(slice_weights / tensor.columns + 1, PanelLayout::rows));
  encode_rows(tensor, source, slice_rows, pool, sink, [&](int, auto weights, CodeRows& result) {
    round_rows(tensor.scheme, options.algorithm, weights, importance, result);
  });
}

void encode_rows(const Tensor& tensor, const RowSource& source, int slice_rows, ThreadPool& pool,
                 const ByteSink& sink, const Rounder& round) {
  struct Slice {
    std::vector<float> weights;
    CodeRows rounded;
  };
  std::vector<Slice> slices(pool.threads());
  pool.for_each((tensor.rows + slice_rows - 1) / slice_rows, [&](int task, int thread) {
    auto& [weights, rounded] = slices[thread];
    const int first = task * slice_rows;
    weights.resize(static_cast<std::size_t>(std::min(slice_rows, tensor.rows - first)) * tensor.columns);
    source(first, weights);
    const float largest = require_finite(tensor, weights);

    if (tensor.scheme.quantized()) {
      round(first, weights, rounded);
      require_storable(tensor, largest_magnitude(rounded.scales));
      require_storable(tensor, largest_magnitude(rounded.offsets));
      pack_codes(tensor, first, rounded, sink);
    } else {
      require_storable(tensor, largest);
      pack_floats(tensor, first, weights, sink);
    }
  });
}

}  // namespace assay
