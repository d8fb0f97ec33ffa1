#include "assay/backends/native/native.h"

#include <algorithm>
#include <vector>

#include "assay/backends/cpu/engine.h"
#include "assay/backends/cpu/vector_kernels.h"
#include "assay/backends/native/matmul_ops.h"
#include "assay/runtime/error.h"
#include "assay/runtime/program/layout.h"

namespace assay {
namespace {

void lower(Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.op != Op::linear) continue;
    Tensor& matrix = graph.tensors[node.tensors[0]];
    Scheme& scheme = matrix.scheme;
    matrix.layout = Layout::panels;
    // A scale for each 32 inputs costs the kernels one multiplication, and removes most of int8's error.
    if (scheme.activation_bits > 0) scheme.activation_group = PanelLayout::chunk_columns;
    // In fp32, scales would be a fifth of a 4-bit file.
    if (scheme.group > 0 && scheme.float_type == DType::fp32) scheme.float_type = DType::fp16;
  }
}

PanelMatrix view_of(const Tensor& tensor, const Weights& weights) {
  const Scheme& scheme = tensor.scheme;
  const auto fits = [](int level) {
    return level >= -(1 << (level_bits - 1)) && level < 1 << (level_bits - 1);
  };
  if (tensor.layout != Layout::panels ||
      (scheme.activation_bits > 0 && (scheme.activation_group == 0 || !scheme.symmetric)) ||
      (!scheme.levels.empty() && scheme.bits != 4) || !std::ranges::all_of(scheme.levels, fits)) {
    throw InputError("tensor '{}' was not packed for the native back end", tensor.name);
  }
  const PanelLayout layout(tensor);
  return {weights.data(tensor),
          tensor.rows,
          tensor.columns,
          layout.chunks,
          layout.group_chunks,
          layout.header_bytes,
          layout.panel_bytes,
          scheme.bits,
          scheme.symmetric,
          storage_of(scheme.float_type),
          scheme.levels.empty() ? nullptr : scheme.levels.data()};
}

/// What all of a model's projections share.
struct Resources {
  ThreadPool& pool;
  MatmulOps ops;
  Mapping scratch;  ///< MatmulOps::scratch_bytes for each thread.
  Workspace inputs;
};

class NativeProjection : public Projection {
 public:
  NativeProjection(std::span<const Tensor* const> tensors, const Weights& weights, Resources& resources)
      : resources_(resources), activation_group_(tensors[0]->scheme.activation_group) {
    for (const Tensor* tensor : tensors) matrices_.push_back(view_of(*tensor, weights));
    matmul_ = resources.ops.select(matrices_[0], tensors[0]->scheme.activation_bits > 0);
  }

  void run(Rows x, std::span<const Rows> outputs) override {
    MatmulTask whole{.inputs = reinterpret_cast<const std::byte*>(x.data),
                     .input_stride = x.width * sizeof(float),
                     .tokens = x.count};
    if (matmul_.quantize != nullptr) {
      whole.input_stride = matrices_[0].chunks * matmul_.encoded_chunk_bytes;
      auto* encoded = resources_.inputs.reserve<std::byte>(x.count * whole.input_stride);
      for_each_row(resources_.pool, x, [&](int row, int) {
        matmul_.quantize(x[row].data(), x.width, activation_group_, encoded + row * whole.input_stride);
      });
      whole.inputs = encoded;
    }

    const int step = task_rows(x.count);
    const auto tasks_of = [&](const PanelMatrix& matrix) { return (matrix.rows + step - 1) / step; };
    int tasks = 0;
    for (const PanelMatrix& matrix : matrices_) tasks += tasks_of(matrix);
    resources_.pool.for_each(tasks, [&](int index, int thread) {
      std::size_t which = 0;
      for (; index >= tasks_of(matrices_[which]); ++which) index -= tasks_of(matrices_[which]);
      MatmulTask task = whole;
      task.matrix = &matrices_[which];
      task.first_row = index * step;
      task.end_row = std::min(task.first_row + step, task.matrix->rows);
      task.outputs = outputs[which].data;
      task.scratch = resources_.scratch.data() + thread * MatmulOps::scratch_bytes;
      matmul_.multiply(task);
    });
  }

 private:
  /// Small enough that threads finish together, and large enough to be worth claiming.
  int task_rows(int tokens) const {
    const int least = resources_.ops.row_step;
    if (tokens > 8) return std::max(least, matrices_[0].rows >= 512 * resources_.pool.threads() ? 64 : 32);
    constexpr std::size_t least_bytes = 8 << 10;
    return static_cast<int>(round_up(least_bytes * PanelLayout::rows / matrices_[0].panel_bytes + 1, least));
  }

  Resources& resources_;
  int activation_group_;
  std::vector<PanelMatrix> matrices_;
  Matmul matmul_{};
};

class NativeKernels : public VectorKernels {
 public:
  NativeKernels(ThreadPool& pool, Isa isa)
      : VectorKernels(pool, isa),
        resources_{pool, compiled_for<MatmulOps>(isa), Mapping(pool.threads() * MatmulOps::scratch_bytes)} {}

  std::unique_ptr<Projection> prepare(std::span<const Tensor* const> matrices,
                                      const Weights& weights) override {
    return std::make_unique<NativeProjection>(matrices, weights, resources_);
  }

 private:
  Resources resources_;
};

}  // namespace

std::unique_ptr<Kernels> native_kernels(ThreadPool& pool, Isa isa) {
  return std::make_unique<NativeKernels>(pool, isa);
}

constexpr Backend native_backend{
    .name = "native",
    .unsupported = [](const Recipe&) -> std::optional<std::string> { return std::nullopt; },
    .lower = lower,
    .load =
        [](const Program& program, int threads) {
          return load_on_cpu(program, threads, [](ThreadPool& pool) { return native_kernels(pool); });
        },
};

}  // namespace assay
