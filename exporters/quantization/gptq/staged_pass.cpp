#include "assay/exporters/quantization/gptq/staged_pass.h"

#include <algorithm>

#include "assay/backends/native/native.h"
#include "assay/exporters/algebra/int16_kernels.h"
#include "assay/runtime/calls.h"

namespace assay {
namespace {

/// Moments reads and writes its whole sums for each piece, so pieces should be no shorter.
constexpr int piece_tokens = 512;

EncodedWeights::Inputs input_of(const Graph& graph, std::span<const TensorInput> inputs) {
  return [&graph, inputs](const Tensor& tensor) { return inputs[&tensor - graph.tensors.data()]; };
}

}  // namespace

StagedPass::StagedPass(const Graph& graph, std::span<const TensorInput> inputs,
                       std::span<const std::vector<Token>> sequences, ValueStore& store, ThreadPool& pool,
                       Arithmetic arithmetic)
    : graph_(graph),
      store_(store),
      weights_(input_of(graph, inputs), pool),
      kernels_(arithmetic == Arithmetic::int16 ? int16_kernels(input_of(graph, inputs), pool)
                                               : native_kernels(pool)),
      last_reader_(graph.nodes.size()) {
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const int input : graph.nodes[node].inputs) last_reader_[input] = node;
  }
  const int table = graph.nodes.front().tensors[0];
  for (const std::span<const Token> tokens : sequences) {
    for_each_call(static_cast<int>(tokens.size()), piece_tokens, {}, [&](int position, int count, Rows) {
      Piece& piece = pieces_.emplace_back(Piece{position, count});
      embed(graph.tensors[table], inputs[table].source, tokens.subspan(position, count), create(piece, 0));
      store.close(piece.values[0]);
      limits_ = {std::max(limits_.tokens, count), std::max(limits_.context, position + count)};
    });
  }
}

Rows StagedPass::create(Piece& piece, int node) {
  return store_.open(piece.values[node] = {piece.tokens, graph_.nodes[node].width});
}

void StagedPass::advance(int end) {
  while (next_ < end) {
    const Block& block = *std::ranges::upper_bound(graph_.blocks, next_, {}, &Block::end);
    const NodeRange range{next_, std::min(end, block.end)};
    run(range);
    for (int node = range.begin; node < range.end; ++node) {
      for (const int tensor : graph_.nodes[node].tensors) weights_.forget(graph_.tensors[tensor]);
    }
    next_ = range.end;
  }
}

void StagedPass::run(NodeRange range) {
  Executor executor(graph_, range, weights_, *kernels_, limits_);
  for (Piece& piece : pieces_) {
    run_piece(executor, range, piece);
    for (auto& [node, sheet] : piece.values) {
      if (node != range.end - 1 && last_reader_[node] < range.end) store_.discard(sheet);
    }
    std::erase_if(piece.values, [](const auto& entry) { return entry.second.tokens == 0; });
    for (auto& [node, sheet] : piece.values) store_.close(sheet);
  }
}

void StagedPass::run_piece(Executor& executor, NodeRange range, Piece& piece) {
  std::map<int, Rows> inputs;
  for (auto& [node, sheet] : piece.values) inputs[node] = store_.open(sheet);
  std::map<int, Rows> kept;
  for (int node = range.begin; node < range.end - 1; ++node) {
    if (last_reader_[node] >= range.end) kept[node] = create(piece, node);
  }
  const Tap keep = [&](int node, Rows value) {
    if (kept.contains(node)) std::ranges::copy(value.all(), kept[node].data);
  };
  // A tap would stop the executor from fusing.
  executor.tap(kept.empty() ? nullptr : keep);
  executor.run(inputs, piece.position, create(piece, range.end - 1));
}

}  // namespace assay
