#include "assay/backends/native/native.h"

#include <algorithm>
#include <vector>

#include "assay/backends/cpu/engine.h"
#include "assay/backends/cpu/vector_kernels.h"
#include "assay/backends/native/pieces.h"
#include "assay/runtime/error.h"
#include "assay/runtime/program/layout.h"

namespace assay {
namespace {

int activation_group(const Tensor& matrix, const Recipe& recipe) {
  const std::string group = recipe.option("activation_group");
  return group == "token" ? static_cast<int>(round_up(matrix.columns, PanelLayout::chunk_columns))
                          : std::stoi(group);
}

void lower(Graph& graph, const Recipe& recipe) {
  for (const Node& node : graph.nodes) {
    if (node.op != Op::linear) continue;
    Tensor& matrix = graph.tensors[node.tensors[0]];
    Scheme& scheme = matrix.scheme;
    matrix.layout = Layout::panels;
    if (scheme.activation_bits > 0) scheme.activation_group = activation_group(matrix, recipe);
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
    streamed_ = cut_into_streams(matrices_, matmul_, resources.pool.threads());
    blocked_ = cut_into_blocks(matrices_, resources.pool.threads());
  }

  void run(Rows x, std::span<const Rows> outputs) override { run_fused({}, x, outputs); }

  void run_fused(const Producer& produce, Rows x, std::span<const Rows> outputs) override {
    if (matmul_.quantize == nullptr) {
      if (produce) produce(0, x.count);
      multiply(reinterpret_cast<const std::byte*>(x.data), x.width * sizeof(float), outputs);
      return;
    }
    const std::size_t stride = matrices_[0].chunks * matmul_.encoded_chunk_bytes;
    auto* encoded = resources_.inputs.reserve<std::byte>(x.count * stride);
    for_each_row(resources_.pool, x, [&](int row, int) {
      if (produce) produce(row, 1);
      matmul_.quantize(x[row].data(), x.width, activation_group_, encoded + row * stride);
    });
    multiply(encoded, stride, outputs);
  }

 private:
  void multiply(const std::byte* inputs, std::size_t stride, std::span<const Rows> outputs) {
    const int tokens = outputs[0].count;
    const std::vector<Piece>& pieces = tokens <= matmul_.few_tokens ? streamed_ : blocked_;
    resources_.pool.for_each(static_cast<int>(pieces.size()), [&](int task, int thread) {
      const Piece& piece = pieces[task];
      matmul_.multiply({&matrices_[piece.matrix], piece.first_row, piece.end_row, piece.stream_rows, inputs,
                        stride, tokens, outputs[piece.matrix].data,
                        resources_.scratch.data() + thread * MatmulOps::scratch_bytes});
    });
  }

  Resources& resources_;
  int activation_group_;
  std::vector<PanelMatrix> matrices_;
  Matmul matmul_{};
  std::vector<Piece> streamed_;
  std::vector<Piece> blocked_;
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
