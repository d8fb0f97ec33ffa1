#include "assay/backends/cpu/vector_kernels.h"

namespace assay {

void VectorKernels::rms_norm(Rows x, std::span<const float> gain, float epsilon, Rows y) {
  for_each_row(pool_, x, [&](int row, int) {
    for (std::size_t start = 0; start < x[row].size(); start += gain.size()) {
      ops_.rms_norm(&x[row][start], gain.data(), gain.size(), epsilon, &y[row][start]);
    }
  });
}

void VectorKernels::rope(Rows x, Rows turns, Rows y) {
  for_each_row(pool_, x, [&](int row, int) {
    ops_.rope(x[row].data(), turns[row].data(), turns.width, x.width, y[row].data());
  });
}

void VectorKernels::attention(Rows q, Rows k, Rows v, KvCache& cache, int position, Rows y) {
  attention_.run(q, k, v, cache, position, y);
}

void VectorKernels::swiglu(Rows gate, Rows up, Rows y) {
  for_each_row(pool_, y,
               [&](int row, int) { ops_.swiglu(gate[row].data(), up[row].data(), y.width, y[row].data()); });
}

void VectorKernels::add(Rows a, Rows b, Rows y) {
  for_each_row(pool_, y,
               [&](int row, int) { ops_.add(a[row].data(), b[row].data(), y.width, y[row].data()); });
}

void VectorKernels::quantize(const Grid& grid, Rows x, Rows y) {
  const int highest = (1 << grid.bits) - 1 - grid.zero_point;
  for_each_row(pool_, y, [&](int row, int) {
    ops_.quantize(x[row].data(), y.width, grid.scale, -grid.zero_point, highest, y[row].data());
  });
}

}  // namespace assay
