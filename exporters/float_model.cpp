#include "assay/exporters/float_model.h"

#include <algorithm>

#include "assay/backends/cpu/executor.h"
#include "assay/backends/native/native.h"
#include "assay/exporters/algebra/int16_kernels.h"
#include "assay/exporters/model/decoder.h"
#include "assay/exporters/quantization/encoded_weights.h"
#include "assay/exporters/streamed_kernels.h"
#include "assay/runtime/calls.h"

namespace assay {
namespace {

EncodedWeights::Inputs floats_of(const Checkpoint& checkpoint) {
  return [&checkpoint](const Tensor& tensor) { return TensorInput{source_of(checkpoint, tensor)}; };
}

std::unique_ptr<Kernels> choose_kernels(const Checkpoint& checkpoint,
                                        std::span<const std::vector<Token>> sequences,
                                        const FloatModel::Options& options, ThreadPool& pool) {
  // For so few tokens, the weights are not worth packing.
  if (sequences.size() == 1 && std::ssize(sequences[0]) <= std::min(options.chunk, 64))
    return streamed_kernels(checkpoint, pool);
  return options.exact ? native_kernels(pool) : int16_kernels(floats_of(checkpoint), pool);
}

/// The sequences' values between blocks, and what it takes to move them through one.
class Pass {
 public:
  Pass(const Checkpoint& checkpoint, const Graph& graph, std::span<const std::vector<Token>> sequences,
       const FloatModel::Options& options)
      : checkpoint_(checkpoint),
        graph_(graph),
        options_(options),
        pool_(options.threads),
        kernels_(choose_kernels(checkpoint, sequences, options, pool_)) {
    for (const std::vector<Token>& tokens : sequences) start(tokens);
  }

  /// Replaces the values by those of the range's last node, or hands them on if they are the logits.
  void run(NodeRange range) {
    const bool gives_logits = range.end == std::ssize(graph_.nodes);
    const int chunk = std::clamp(options_.chunk, 1, longest_);
    const EncodedWeights weights(floats_of(checkpoint_), pool_);
    Executor executor(graph_, range, weights, *kernels_, {chunk, longest_});
    std::vector<float> logits(gives_logits ? static_cast<std::size_t>(chunk) * graph_.vocabulary() : 0);

    for (int sequence = 0; sequence < std::ssize(values_); ++sequence) {
      const Rows all = rows(sequence);
      for_each_call(all.count, chunk, all, [&](int position, int count, Rows input) {
        if (options_.tap) {
          executor.tap([&](int node, Rows value) {
            if (node + 1 < std::ssize(graph_.nodes)) options_.tap(sequence, position, node, value);
          });
        }
        const Rows result = gives_logits ? Rows{logits.data(), count, graph_.vocabulary()} : input;
        executor.run(input, position, result);
        if (gives_logits) options_.logits(sequence, position, result);
      });
    }
  }

 private:
  void start(const std::vector<Token>& tokens) {
    const Tensor& table = graph_.tensors[graph_.nodes.front().tensors[0]];
    const int sequence = static_cast<int>(values_.size());
    values_.emplace_back(tokens.size() * table.columns);
    const Rows embedded = rows(sequence);
    longest_ = std::max(longest_, embedded.count);
    embed(table, source_of(checkpoint_, table), tokens, embedded);
    if (options_.tap) options_.tap(sequence, 0, 0, embedded);
  }

  Rows rows(int sequence) {
    const int width = graph_.nodes.front().width;
    return {values_[sequence].data(), static_cast<int>(values_[sequence].size() / width), width};
  }

  const Checkpoint& checkpoint_;
  const Graph& graph_;
  const FloatModel::Options& options_;
  ThreadPool pool_;
  std::unique_ptr<Kernels> kernels_;
  std::vector<std::vector<float>> values_;
  int longest_ = 1;
};

}  // namespace

FloatModel::FloatModel(const Checkpoint& checkpoint)
    : checkpoint_(checkpoint), graph_(build_decoder(checkpoint.config())) {
  native_backend.lower(graph_, {});
  graph_.validate();
}

void FloatModel::run(std::span<const std::vector<Token>> sequences, const Options& options) const {
  Pass pass(checkpoint_, graph_, sequences, options);
  const int end = static_cast<int>(graph_.nodes.size()) - (options.logits ? 0 : 1);
  for (std::size_t i = 1; i < graph_.blocks.size(); ++i) {
    pass.run({graph_.blocks[i].begin, std::min(graph_.blocks[i].end, end)});
    if (options.progress) {
      options.progress("float model", static_cast<double>(i) / static_cast<double>(graph_.blocks.size() - 1));
    }
  }
}

}  // namespace assay
