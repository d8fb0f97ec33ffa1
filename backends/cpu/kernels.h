#pragma once

#include <functional>
#include <memory>
#include <span>

#include "assay/backends/cpu/kv_cache.h"
#include "assay/backends/cpu/thread_pool.h"
#include "assay/runtime/backend.h"

namespace assay {

/// Weight matrices of one scheme that multiply the same input, ready to run.
class Projection {
 public:
  virtual ~Projection() = default;

  /// Fills one output for each matrix, with `input` times its transpose.
  virtual void run(Rows input, std::span<const Rows> outputs) = 0;

  /// Computes some rows of an input. Single rows may be asked for from several threads.
  using Producer = std::function<void(int first, int count)>;

  /// The same for an input that is still to be computed, so that each row can be used while it is in cache.
  virtual void run_fused(const Producer& produce, Rows input, std::span<const Rows> outputs) {
    produce(0, input.count);
    run(input, outputs);
  }
};

/// The arithmetic in which the CPU back ends differ. graph.h defines each operation.
class Kernels {
 public:
  virtual ~Kernels() = default;

  /// The tensors, the weights and these kernels must outlive the result.
  virtual std::unique_ptr<Projection> prepare(std::span<const Tensor* const> matrices,
                                              const Weights& weights) = 0;

  virtual void rms_norm(Rows x, std::span<const float> gain, float epsilon, Rows y) = 0;

  /// Each row of `turns` holds a token's head_dim / 2 cosines, then its sines.
  virtual void rope(Rows x, Rows turns, Rows y) = 0;

  /// Stores `k` and `v` from `position` on. `q` and `y` hold the last of those tokens, maybe not all.
  virtual void attention(Rows q, Rows k, Rows v, KvCache& cache, int position, Rows y) = 0;

  virtual void swiglu(Rows gate, Rows up, Rows y) = 0;

  /// `y` may be `a`.
  virtual void add(Rows a, Rows b, Rows y) = 0;

  virtual void quantize(const Grid& grid, Rows x, Rows y) = 0;
};

/// The pool must outlive the kernels.
using MakeKernels = std::unique_ptr<Kernels> (*)(ThreadPool& pool);

}  // namespace assay
