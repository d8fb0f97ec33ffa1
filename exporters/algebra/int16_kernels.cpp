#include "assay/exporters/algebra/int16_kernels.h"

#include <algorithm>

#include "assay/backends/cpu/vector_kernels.h"
#include "assay/backends/cpu/workspace.h"
#include "assay/exporters/algebra/algebra.h"

namespace assay {
namespace {

/// The rows that one task packs or multiplies: the widest tile of any instruction set.
constexpr int task_rows = 32;

int tasks_for(int rows) { return (rows + task_rows - 1) / task_rows; }

class Int16Projection : public Projection {
 public:
  Int16Projection(std::span<const Tensor* const> matrices, const EncodedWeights::Inputs& inputs,
                  ThreadPool& pool)
      : pool_(pool), rooms_(matrices.size()) {
    for (std::size_t i = 0; i < matrices.size(); ++i)
      pack(*matrices[i], inputs(*matrices[i]).source, rooms_[i]);
  }

  void run(Rows x, std::span<const Rows> outputs) override {
    const PackedTokens tokens = room_for(round_up(x.count, task_rows), x.width, inputs_);
    for_each_row(pool_, x, [&](int row, int) { algebra().pack_input(x[row].data(), x.width, row, tokens); });
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Rows y = outputs[i];
      pool_.for_each(tasks_for(y.width), [&](int task, int) {
        algebra().multiply(tokens, x.count, matrices_[i], task * task_rows,
                           std::min(y.width, (task + 1) * task_rows), y.data, y.width);
      });
    }
  }

 private:
  void pack(const Tensor& matrix, const RowSource& source, Workspace& room) {
    const PackedTokens packed =
        matrices_.emplace_back(room_for(round_up(matrix.rows, task_rows), matrix.columns, room));
    pool_.for_each(tasks_for(matrix.rows), [&](int task, int) {
      const int first = task * task_rows;
      const int count = std::min(task_rows, matrix.rows - first);
      std::vector<float> values(static_cast<std::size_t>(count) * matrix.columns);
      source(first, values);
      require_finite(matrix, values);
      const Rows rows{values.data(), count, matrix.columns};
      for (int row = 0; row < count; ++row)
        algebra().pack_weights(rows[row].data(), rows.width, first + row, packed);
    });
  }

  ThreadPool& pool_;
  std::vector<Workspace> rooms_;
  std::vector<PackedTokens> matrices_;
  Workspace inputs_;
};

class Int16Kernels : public VectorKernels {
 public:
  Int16Kernels(EncodedWeights::Inputs inputs, ThreadPool& pool)
      : VectorKernels(pool, chosen_isa()), inputs_(std::move(inputs)) {}

  std::unique_ptr<Projection> prepare(std::span<const Tensor* const> matrices, const Weights&) override {
    return std::make_unique<Int16Projection>(matrices, inputs_, pool());
  }

 private:
  EncodedWeights::Inputs inputs_;
};

}  // namespace

std::unique_ptr<Kernels> int16_kernels(EncodedWeights::Inputs inputs, ThreadPool& pool) {
  return std::make_unique<Int16Kernels>(std::move(inputs), pool);
}

}  // namespace assay
