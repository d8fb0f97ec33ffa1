#pragma once

#include "assay/backends/cpu/kv_cache.h"

namespace assay {

/// Attention over one segment of the keys at a time, for compiled_for(). Segments start at fixed positions
/// and are merged in order, so a query's result does not depend on which others share its call or thread.
///
/// A partial result is `padded_dim` weighted sums of values, then the highest score, then the sum of the
/// weights, which are relative to that score.
struct AttentionOps {
  static constexpr int segment = 256;
  static constexpr int partial_size(int padded_dim) { return padded_dim + 16; }

  /// Queries are scaled already, and in order of position. Query i sees the positions below `visible[i]`.
  void (*attend)(const HeadCache& cache, int segment_start, const float* queries, const int* visible,
                 int count, float* partials);

  void (*merge)(float* partials, const float* later, int count, int padded_dim);
};

}  // namespace assay
