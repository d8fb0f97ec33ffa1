#pragma once

#include <algorithm>

#include "assay/backends/cpu/attention.h"
#include "assay/backends/cpu/kernels.h"
#include "assay/backends/cpu/row_ops.h"

namespace assay {

/// Calls body(row, thread) for each row of `rows`, on several threads when there is enough work to repay
/// them.
template <class Body>
void for_each_row(ThreadPool& pool, Rows rows, const Body& body) {
  constexpr int task_floats = 8192;
  const int step = std::max(1, task_floats / rows.width);
  pool.for_each((rows.count + step - 1) / step, [&](int task, int thread) {
    for (int row = task * step; row < std::min((task + 1) * step, rows.count); ++row) body(row, thread);
  });
}

/// Everything but the linears, vectorized and threaded. The fast back ends add their own prepare().
class VectorKernels : public Kernels {
 public:
  VectorKernels(ThreadPool& pool, Isa isa)
      : pool_(pool), ops_(compiled_for<RowOps>(isa)), attention_(pool, isa) {}

  void rms_norm(Rows x, std::span<const float> gain, float epsilon, Rows y) override;
  void rope(Rows x, Rows turns, Rows y) override;
  void attention(Rows q, Rows k, Rows v, KvCache& cache, int position, Rows y) override;
  void swiglu(Rows gate, Rows up, Rows y) override;
  void add(Rows a, Rows b, Rows y) override;
  void quantize(const Grid& grid, Rows x, Rows y) override;

 protected:
  ThreadPool& pool() const { return pool_; }

 private:
  ThreadPool& pool_;
  RowOps ops_;
  Attention attention_;
};

}  // namespace assay
