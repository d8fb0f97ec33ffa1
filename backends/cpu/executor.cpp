#include "assay/backends/cpu/executor.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "assay/runtime/program/layout.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

constexpr std::size_t overread_bytes = 256;

}  // namespace

Executor::Executor(const Graph& graph, NodeRange range, const Weights& weights, Kernels& kernels,
                   Limits limits)
    : graph_(graph),
      range_(range),
      weights_(weights),
      kernels_(kernels),
      limits_(limits),
      plan_(make_plan(graph, range)),
      arena_(plan_.floats_per_token * limits.tokens * sizeof(float) + overread_bytes) {
  for (const NodeRange& nodes : plan_.steps) steps_.push_back(prepare(nodes));
  for (Step& step : steps_) {
    const int node = step.nodes.begin;
    const Op op = graph.nodes[node].op;
    step.feeds_next = (op == Op::rms_norm || op == Op::swiglu) && node + 1 < range.end &&
                      graph.nodes[node + 1].op == Op::linear && graph.nodes[node + 1].inputs[0] == node &&
                      plan_.values[node].tail == plan_.values[node + 1].tail;
  }
}

Executor::Step Executor::prepare(NodeRange nodes) {
  std::vector<const Tensor*> matrices;
  for (int index = nodes.begin; index < nodes.end; ++index) {
    const Node& node = graph_.nodes[index];
    std::span<const int> tensors = node.tensors;
    if (node.op == Op::linear) matrices.push_back(&graph_.tensors[tensors[0]]);
    if (node.op == Op::linear || node.op == Op::embedding) tensors = tensors.subspan(1);
    for (const int id : tensors) {
      const Tensor& tensor = graph_.tensors[id];
      const auto [vector, is_new] = vectors_.try_emplace(id, tensor.columns);
      if (is_new) read_row(tensor, weights_.data(tensor), 0, vector->second);
    }
  }
  const Node& first = graph_.nodes[nodes.begin];
  return {nodes, first.op == Op::linear ? kernels_.prepare(matrices, weights_) : nullptr,
          first.op == Op::attention ? make_cache(first) : nullptr};
}

std::shared_ptr<KvCache> Executor::make_cache(const Node& node) {
  const KvCache::Shape shape{graph_.nodes[node.inputs[1]].width / node.head_dim, node.head_dim,
                             limits_.context};
  if (graph_.kv == KvMode::int8_static) {
    return std::make_shared<KvCache>(shape, graph_.kv, graph_.kv_type, vectors_[node.tensors[0]].data(),
                                     vectors_[node.tensors[1]].data());
  }
  if (graph_.kv != KvMode::off) return std::make_shared<KvCache>(shape, graph_.kv, graph_.kv_type);

  // With no cache, keys and values are scratch that one layer after another overwrites.
  if (!scratch_cache_ || scratch_cache_->shape().heads != shape.heads ||
      scratch_cache_->shape().head_dim != shape.head_dim) {
    scratch_cache_ = std::make_shared<KvCache>(shape, graph_.kv, graph_.kv_type);
  }
  return scratch_cache_;
}

void Executor::run(std::span<const Token> tokens, int position, Rows result) {
  begin({tokens, static_cast<int>(tokens.size()), position, result});
  run_steps();
}

void Executor::run(Rows input, int position, Rows result) {
  begin({{}, input.count, position, result});
  std::ranges::copy(input.all(), value(range_.begin - 1).data);
  run_steps();
}

void Executor::run(const std::map<int, Rows>& inputs, int position, Rows result) {
  begin({{}, result.count, position, result, &inputs});
  run_steps();
}

void Executor::begin(const Call& call) {
  if (call.count > limits_.tokens || call.position + call.count > limits_.context) {
    throw std::logic_error("the executor was asked for more tokens than it was planned for");
  }
  call_ = call;
  turns_tensor_ = -1;
}

void Executor::run_steps() {
  const bool may_fuse = profile_ == nullptr && !tap_;
  for (auto step = steps_.begin(); step != steps_.end(); ++step) {
    if (may_fuse && step->feeds_next) {
      ++step;
      run_linears(*step, value(step->nodes.end - 1).count, true);
    } else if (profile_ != nullptr) {
      const Stopwatch stopwatch;
      run_step(*step);
      (*profile_)[std::string(name_of(graph_.nodes[step->nodes.begin].op))] += stopwatch.seconds();
    } else {
      run_step(*step);
    }
    for (int node = step->nodes.begin; tap_ && node < step->nodes.end; ++node) tap_(node, value(node));
  }
}

void Executor::run_step(const Step& step) {
  const Node& node = graph_.nodes[step.nodes.begin];
  const Rows y = value(step.nodes.end - 1);
  const auto input = [&](int i) { return last_rows(node.inputs[i], y.count); };
  if (y.count == 0 && node.op != Op::attention) return;

  switch (node.op) {
    case Op::embedding: {
      const Tensor& table = graph_.tensors[node.tensors[0]];
      const std::span<const Token> tokens = call_.tokens.last(y.count);
      for (int row = 0; row < y.count; ++row) read_row(table, weights_.data(table), tokens[row], y[row]);
      break;
    }
    case Op::rms_norm:
    case Op::swiglu:
      run_row_operation(step.nodes.begin, 0, y.count);
      break;
    case Op::linear:
      run_linears(step, y.count, false);
      break;
    case Op::rope:
      kernels_.rope(input(0), turns(node.tensors[0]).slice(call_.count - y.count, y.count), y);
      break;
    case Op::attention:
      kernels_.attention(input(0), value(node.inputs[1]), value(node.inputs[2]), *step.cache, call_.position,
                         y);
      break;
    case Op::add:
      kernels_.add(input(0), input(1), y);
      break;
    case Op::quantize:
      kernels_.quantize(node.grid, input(0), y);
      break;
  }
}

void Executor::run_row_operation(int index, int first, int count) {
  const Node& node = graph_.nodes[index];
  const Rows y = value(index);
  const auto input = [&](int i) { return last_rows(node.inputs[i], y.count).slice(first, count); };
  if (node.op == Op::swiglu) {
    kernels_.swiglu(input(0), input(1), y.slice(first, count));
  } else {
    kernels_.rms_norm(input(0), vectors_.at(node.tensors[0]), node.epsilon, y.slice(first, count));
  }
}

void Executor::run_linears(const Step& step, int rows, bool fused) {
  if (rows == 0) return;
  outputs_.clear();
  for (int node = step.nodes.begin; node < step.nodes.end; ++node) outputs_.push_back(last_rows(node, rows));
  const int input = graph_.nodes[step.nodes.begin].inputs[0];
  if (fused) {
    const auto produce = [this, input](int first, int count) { run_row_operation(input, first, count); };
    step.projection->run_fused(produce, value(input), outputs_);
  } else {
    step.projection->run(last_rows(input, rows), outputs_);
  }

  for (int node = step.nodes.begin; node < step.nodes.end; ++node) {
    const std::vector<int>& tensors = graph_.nodes[node].tensors;
    if (tensors.size() == 1) continue;
    const Rows y = outputs_[node - step.nodes.begin];
    const Rows bias{vectors_[tensors[1]].data(), 1, y.width};
    for (int row = 0; row < rows; ++row) kernels_.add(y.slice(row, 1), bias, y.slice(row, 1));
  }
}

Rows Executor::value(int node) const {
  if (node == range_.end - 1) return call_.result;
  if (node < range_.begin && call_.inputs != nullptr) return call_.inputs->at(node);
  const Plan::Value& planned = plan_.values[node];
  return {arena_.as<float>() + planned.offset * call_.count,
          planned.tail && !tap_ ? call_.result.count : call_.count, graph_.nodes[node].width};
}

Rows Executor::last_rows(int node, int count) const {
  const Rows rows = value(node);
  return rows.slice(rows.count - count, count);
}

Rows Executor::turns(int frequencies) {
  const std::vector<float>& radians = vectors_[frequencies];
  const int pairs = static_cast<int>(radians.size());
  turns_.resize(std::max(turns_.size(), 2 * radians.size() * call_.count));
  const Rows rows{turns_.data(), call_.count, 2 * pairs};
  if (std::exchange(turns_tensor_, frequencies) == frequencies) return rows;
  for (int row = 0; row < rows.count; ++row) {
    for (int i = 0; i < pairs; ++i) {
      // In fp32, as in training: at late positions the angle's rounding is part of the model.
      const float angle = static_cast<float>(call_.position + row) * radians[i];
      rows[row][i] = std::cos(angle);
      rows[row][pairs + i] = std::sin(angle);
    }
  }
  return rows;
}

}  // namespace assay
