#include "assay/backends/executorch/forward.h"

#include <array>
#include <map>
#include <stdexcept>

#include "assay/backends/executorch/kernel_calls.h"
#include "assay/backends/executorch/partition.h"

namespace assay::pte {
namespace {

using Id = Partition::Id;

class Lowering {
 public:
  Lowering(const Graph& graph, const Recipe& recipe, Storage& storage)
      : graph_(graph),
        storage_(storage),
        only_last_logits_(recipe.option("logits") == "last"),
        method_{.name = "forward", .longest_call = recipe.max_seq_len},
        kernels_(graph, recipe.max_context, method_, storage),
        partition_(method_),
        last_use_(graph.nodes.size()) {
    for (int index = 0; index < std::ssize(graph.nodes); ++index) {
      const Node& node = graph.nodes[index];
      for (const int input : node.inputs) last_use_[input] = index;
      if (node.op == Op::attention) last_attention_ = index;
      if (node.op == Op::rope && !rotations_.contains(node.tensors[0])) {
        rotations_[node.tensors[0]] = rotations(node.tensors[0]);
      }
    }
  }

  Method lower() && {
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) values_.push_back(lower_node(index));
    Id logits = rows(static_cast<int>(values_.size()) - 1);
    if (only_last_logits_) logits = partition_.reshape(logits, {1, graph_.vocabulary()});
    method_.outputs.push_back(partition_.output(logits));
    partition_.end_call();
    method_.plan_memory();
    return std::move(method_);
  }

 private:
  /// A node's value is the method's, or the current partition's. Either way its shape is [1, tokens, ...].
  using Place = std::variant<Slot, Id>;

  Place lower_node(int index) {
    const Node& node = graph_.nodes[index];
    switch (node.op) {
      case Op::embedding:
        return kernels_.embedding(node.tensors[0]);
      case Op::rms_norm:
        return rms_norm(node);
      case Op::linear:
        return linear(node);
      case Op::rope:
        return rope(node);
      case Op::attention:
        return attention(index);
      case Op::swiglu:
        return swiglu(node);
      case Op::add: {
        const Id left = rows(node.inputs[0]);
        return partition_.add(left, rows(node.inputs[1]));
      }
      case Op::quantize:
        break;
    }
    throw std::logic_error("a .pte cannot hold the operation " + node.name);
  }

  Id linear(const Node& node) {
    const Id product = partition_.linear(rows(node.inputs[0]), storage_.matrix(node.tensors[0]), {});
    // Added apart, because XNNPACK gets the bias wrong with float inputs and integer weights.
    return node.tensors.size() > 1 ? partition_.add(product, vector(node.tensors[1])) : product;
  }

  Id swiglu(const Node& node) {
    const Id gate = rows(node.inputs[0]);
    const Id up = rows(node.inputs[1]);
    return partition_.multiply(partition_.multiply(gate, partition_.sigmoid(gate)), up);
  }

  /// The delegate has no mean over the last dimension, so a linear layer takes it, and its bias adds epsilon.
  Id rms_norm(const Node& node) {
    const int run = graph_.tensors[node.tensors[0]].columns;
    const Id x = run == node.width ? rows(node.inputs[0]) : heads(node.inputs[0], run);
    const Matrix mean{1, run, {}, storage_.named(std::vector(run, 1 / static_cast<float>(run)))};
    const Id mean_square = partition_.linear(partition_.square(x), mean, storage_.named({&node.epsilon, 1}));
    const Id gain = vector(node.tensors[0]);
    return partition_.multiply(partition_.multiply(x, partition_.reciprocal_root(mean_square)), gain);
  }

  /// [tokens, 1, 2, 2, pairs]: twice the matrix that turns each pair of channels, by source and then by
  /// result.
  Slot rotations(int frequencies) {
    const auto term = [&](Slot factors, std::array<float, 4> matrix) {
      const int pairs = graph_.tensors[frequencies].columns;
      const Id spread = partition_.reshape(partition_.input(factors), {each_token, 1, 1, 1, pairs});
      const TensorValue constant =
          storage_.constant(std::as_bytes(std::span(matrix)), Element::fp32, {2, 2, 1});
      return partition_.multiply(spread, partition_.input(method_.add(constant)));
    };
    const auto [cosines, sines] = kernels_.turns(frequencies);
    const Id along = term(cosines, {2, 0, 0, 2});
    const Slot result = partition_.output(partition_.add(along, term(sines, {0, 2, -2, 0})));
    partition_.end_call();
    return result;
  }

  /// Two passes, where slicing and joining a head's halves would take six: each half's share of both results,
  /// and then the mean of the shares.
  Id rope(const Node& node) {
    const int count = node.width / node.head_dim;
    const Id halves =
        partition_.reshape(inside(node.inputs[0]), {each_token, count, 2, 1, node.head_dim / 2});
    const Id shares = partition_.multiply(halves, partition_.input(rotations_.at(node.tensors[0])));
    return partition_.pool(partition_.reshape(shares, {1, each_token, count, 2, 1, node.head_dim}));
  }

  Slot attention(int index) {
    const Node& node = graph_.nodes[index];
    const auto operand = [&](int i) { return partition_.output(heads(node.inputs[i], node.head_dim)); };
    const Slot q = operand(0);
    const Slot k = operand(1);
    const Slot v = operand(2);
    std::vector<int> needed_later;
    for (int earlier = 0; earlier < index; ++earlier) {
      if (last_use_[earlier] <= index) continue;
      needed_later.push_back(earlier);
      if (const Id* id = std::get_if<Id>(&values_[earlier])) values_[earlier] = partition_.output(*id);
    }
    partition_.end_call();
    if (!only_last_logits_ || index != last_attention_) return kernels_.attention(q, k, v);

    // From here on, no token sees another.
    for (const int earlier : needed_later)
      values_[earlier] = kernels_.last_token(std::get<Slot>(values_[earlier]));
    return kernels_.attention(kernels_.last_token(q), k, v);
  }

  /// An input, because the delegate may free its own constants once the linear layers are packed.
  Id vector(int tensor) {
    const Shape shape{graph_.tensors[tensor].columns};
    return partition_.input(method_.add(storage_.weights(tensor, Element::fp32, shape)));
  }

  Id inside(int node) {
    const Slot* slot = std::get_if<Slot>(&values_[node]);
    return slot != nullptr ? partition_.input(*slot) : std::get<Id>(values_[node]);
  }

  Id rows(int node) {
    const Id x = inside(node);
    return partition_.reshape(x, {1, partition_.shape(x)[1], graph_.nodes[node].width});
  }

  Id heads(int node, int size) {
    const Id x = inside(node);
    return partition_.reshape(x, {1, partition_.shape(x)[1], graph_.nodes[node].width / size, size});
  }

  const Graph& graph_;
  Storage& storage_;
  bool only_last_logits_;
  Method method_;
  KernelCalls kernels_;
  Partition partition_;
  std::vector<int> last_use_;  ///< By node.
  int last_attention_ = 0;
  std::map<int, Slot> rotations_;  ///< By the tensor of frequencies.
  std::vector<Place> values_;      ///< By node.
};

}  // namespace

Method lower_forward(const Graph& graph, const Recipe& recipe, Storage& storage) {
  return Lowering(graph, recipe, storage).lower();
}

}  // namespace assay::pte
