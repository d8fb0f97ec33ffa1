#include "assay/exporters/check/check.h"

#include <algorithm>
#include <cmath>

#include "assay/backends/cpu/executor.h"
#include "assay/backends/native/native.h"
#include "assay/backends/portable/portable.h"
#include "assay/backends/xnnpack/xnnpack.h"
#include "assay/exporters/check/clipping.h"
#include "assay/exporters/float_model.h"
#include "assay/exporters/streamed_head.h"
#include "assay/exporters/transforms/transforms.h"
#include "assay/runtime/generation/softmax.h"

namespace assay {
namespace {

/// Rows of logits held at once. With a large vocabulary, each is half a megabyte.
constexpr int logit_rows = 64;

/// A token's error counts as no more than this, which also stands for one that is not finite.
constexpr double largest_error = 100;

/// Those that run its layouts on the CPU, whatever its target. A session would hold every layer's weights.
std::unique_ptr<Kernels> kernels_for(const Program& program, ThreadPool& pool) {
  if (program.recipe().backend == xnnpack_backend.name) return xnnpack_kernels(pool);
  const bool in_panels = std::ranges::count(program.graph().tensors, Layout::panels, &Tensor::layout) > 0;
  return in_panels ? native_kernels(pool) : portable_kernels(pool);
}

/// Each token counts alike, so that the first one's huge activations cannot drown the rest.
double summed_relative_error(Rows ours, Rows theirs) {
  double sum = 0;
  for (int token = 0; token < ours.count; ++token) {
    double errors = 0;
    double squares = 1e-30;
    for (int i = 0; i < ours.width; ++i) {
      const double expected = theirs[token][i];
      errors += (ours[token][i] - expected) * (ours[token][i] - expected);
      squares += expected * expected;
    }
    sum += std::fmin(std::sqrt(errors / squares), largest_error);
  }
  return sum;
}

/// Takes the program through each block as the float model finishes it.
class Comparison {
 public:
  Comparison(const Program& program, std::span<const Token> tokens, int threads)
      : program_(program),
        graph_(program.graph()),
        tokens_(tokens),
        count_(static_cast<int>(tokens.size())),
        pool_(threads),
        kernels_(kernels_for(program, pool_)),
        clipping_(program),
        residual_(tokens.size() * graph_.nodes.front().width),
        report_{.tokens = count_} {}

  /// For each block but the head, in order.
  void compare_block(const Block& block, Rows expected) {
    Executor executor = executor_for(block, count_);
    if (block.begin == 0) {
      executor.run(tokens_, 0, residual());
    } else {
      executor.run(residual(), 0, residual());
    }
    release_weights(block);

    std::vector<float> turned(expected.all().begin(), expected.all().end());
    if (rotates_residual(program_.recipe())) Rotation(expected.width).rotate_rows(turned);
    record(block, summed_relative_error(residual(), {turned.data(), count_, expected.width}));
  }

  /// `inputs` are those of the float head.
  void compare_head(const Checkpoint& checkpoint, Rows inputs) {
    const int vocabulary = graph_.vocabulary();
    Executor executor = executor_for(graph_.blocks.back(), logit_rows);
    std::vector<float> our_logits(static_cast<std::size_t>(logit_rows) * vocabulary);
    std::vector<float> their_logits(our_logits.size());
    double error = 0;
    for (int first = 0; first < count_; first += logit_rows) {
      const Rows ours{our_logits.data(), std::min(logit_rows, count_ - first), vocabulary};
      const Rows theirs{their_logits.data(), ours.count, vocabulary};
      executor.run(residual().slice(first, ours.count), 0, ours);
      stream_head(checkpoint, inputs.slice(first, ours.count).all(), pool_.threads(),
                  [&](Token id, Rows some) {
                    for (int row = 0; row < some.count; ++row) std::ranges::copy(some[row], &theirs[row][id]);
                  });
      error += summed_relative_error(ours, theirs);
      score(ours, theirs);
    }
    record(graph_.blocks.back(), error);
  }

  CheckReport report() && {
    clipping_.report(report_);
    std::ranges::stable_sort(report_.worst_blocks, std::greater(), &Culprit::figure);
    return std::move(report_);
  }

 private:
  Rows residual() { return {residual_.data(), count_, graph_.nodes.front().width}; }

  Executor executor_for(const Block& block, int tokens) {
    Executor executor(graph_, {block.begin, block.end}, program_, *kernels_, {tokens, tokens});
    executor.tap([this](int node, Rows value) { clipping_.see(node, value); });
    return executor;
  }

  void release_weights(const Block& block) const {
    for (int node = block.begin; node < block.end; ++node) {
      for (const int tensor : graph_.nodes[node].tensors) program_.release(graph_.tensors[tensor]);
    }
  }

  void record(const Block& block, double summed_error) {
    const double error = summed_error / count_;
    report_.worst_blocks.push_back({block.name, error - last_error_});
    last_error_ = error;
  }

  void score(Rows ours, Rows theirs) {
    for (int row = 0; row < ours.count; ++row) {
      report_.kl += kl_divergence(theirs[row], ours[row]) / count_;
      if (most_likely(theirs[row]) == most_likely(ours[row])) report_.top1 += 1.0 / count_;
    }
  }

  const Program& program_;
  const Graph& graph_;
  std::span<const Token> tokens_;
  int count_;
  ThreadPool pool_;
  std::unique_ptr<Kernels> kernels_;
  ClippingCounter clipping_;
  std::vector<float> residual_;
  double last_error_ = 0;
  CheckReport report_;
};

}  // namespace

CheckReport check_program(const Program& program, const Checkpoint& checkpoint, std::span<const Token> tokens,
                          int threads, const Progress& progress) {
  Comparison comparison(program, tokens, threads);
  const FloatModel model(checkpoint);
  const Graph& graph = model.graph();
  const int count = static_cast<int>(tokens.size());
  std::vector<float> head_inputs;
  std::size_t block = 0;

  FloatModel::Options pass{.chunk = count, .threads = threads};
  pass.tap = [&](int, int, int node, Rows value) {
    if (node == graph.nodes.back().inputs[0]) head_inputs.assign(value.all().begin(), value.all().end());
    if (node + 1 == graph.blocks[block].end) comparison.compare_block(program.graph().blocks[block++], value);
  };
  if (progress) pass.progress = [&](std::string_view, double done) { progress("check", done); };
  const std::vector<Token> sequence(tokens.begin(), tokens.end());
  model.run({&sequence, 1}, pass);

  comparison.compare_head(checkpoint, {head_inputs.data(), count, checkpoint.config().width});
  return std::move(comparison).report();
}

}  // namespace assay
