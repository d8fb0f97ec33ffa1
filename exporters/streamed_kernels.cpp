#include "assay/exporters/streamed_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "assay/backends/cpu/vector_kernels.h"
#include "assay/backends/cpu/workspace.h"
#include "assay/backends/native/native.h"
#include "assay/exporters/quantization/encoded_weights.h"

namespace assay {
namespace {

/// What one thread needs to multiply by itself.
struct Hand {
  ThreadPool alone{1};
  std::unique_ptr<Kernels> kernels = native_kernels(alone);
  Workspace rows;
  Workspace products;
};

/// The tokens play the weights, since there are few to pack, and the matrix's rows pass by as inputs.
class StreamedProjection : public Projection {
 public:
  StreamedProjection(const Checkpoint& checkpoint, std::span<const Tensor* const> matrices, ThreadPool& pool,
                     std::vector<Hand>& hands)
      : checkpoint_(checkpoint), matrices_(matrices.begin(), matrices.end()), pool_(pool), hands_(hands) {}

  void run(Rows input, std::span<const Rows> outputs) override {
    const Tensor tokens{"activations", input.count, input.width, {}, Layout::panels};
    const EncodedWeights packed(nullptr, pool_);
    pack_floats(tokens, 0, input.all(), packed.supply(tokens));
    std::vector<std::unique_ptr<Projection>> by_tokens;
    by_tokens.reserve(hands_.size());
    for (Hand& hand : hands_) by_tokens.push_back(hand.kernels->prepare(std::array{&tokens}, packed));

    for (std::size_t i = 0; i < matrices_.size(); ++i) {
      const Tensor& matrix = *matrices_[i];
      pool_.for_each((matrix.rows + slice_rows - 1) / slice_rows, [&](int slice, int thread) {
        multiply(matrix, slice * slice_rows, *by_tokens[thread], hands_[thread], outputs[i]);
      });
    }
  }

 private:
  static constexpr int slice_rows = 48;

  void multiply(const Tensor& matrix, int first, Projection& by_tokens, Hand& hand, Rows output) const {
    const int count = std::min(slice_rows, matrix.rows - first);
    const Rows rows{hand.rows.reserve<float>(std::size_t{slice_rows} * matrix.columns), count,
                    matrix.columns};
    const Rows products{hand.products.reserve<float>(std::size_t{slice_rows} * output.count), count,
                        output.count};
    checkpoint_.read(matrix.name, first, rows.all());
    by_tokens.run(rows, {&products, 1});
    if (!std::ranges::all_of(products.all(), [](float product) { return std::isfinite(product); }))
      require_finite(matrix, rows.all());
    for (int token = 0; token < output.count; ++token) {
      for (int row = 0; row < count; ++row) output[token][first + row] = products[row][token];
    }
  }

  const Checkpoint& checkpoint_;
  std::vector<const Tensor*> matrices_;
  ThreadPool& pool_;
  std::vector<Hand>& hands_;
};

class StreamedKernels : public VectorKernels {
 public:
  StreamedKernels(const Checkpoint& checkpoint, ThreadPool& pool)
      : VectorKernels(pool, chosen_isa()), checkpoint_(checkpoint), hands_(pool.threads()) {}

  std::unique_ptr<Projection> prepare(std::span<const Tensor* const> matrices, const Weights&) override {
    return std::make_unique<StreamedProjection>(checkpoint_, matrices, pool(), hands_);
  }

 private:
  const Checkpoint& checkpoint_;
  std::vector<Hand> hands_;
};

}  // namespace

std::unique_ptr<Kernels> streamed_kernels(const Checkpoint& checkpoint, ThreadPool& pool) {
  return std::make_unique<StreamedKernels>(checkpoint, pool);
}

}  // namespace assay
