#include "assay/backends/qnn/translation.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "assay/backends/qnn/grids.h"
#include "assay/runtime/error.h"
#include "assay/runtime/program/layout.h"

namespace assay::qnn {
namespace {

/// The NPU gives sigmoids and probabilities on this grid alone.
constexpr Grid unit_grid{16, 1.0F / 65536, 0};
constexpr float lowest_silu = -0.2785F;

class Translator {
 public:
  Translator(const Graph& graph, const Weights& weights, const Ports& ports)
      : graph_(graph), weights_(weights), ports_(ports), rows_(ports.call().rows) {}

  NpuGraph run(int begin, int end) && {
    name_ = graph_.nodes[begin - 1].name;
    steps_[begin - 1] = input(ports_.value(begin - 1));
    for (int index = begin; index < end; ++index) {
      name_ = graph_.nodes[index].name;
      steps_[index] = translate(index);
    }
    output(ports_.value(end - 1), steps_.at(end - 1));
    return std::move(result_);
  }

 private:
  int translate(int index) {
    const Node& node = graph_.nodes[index];
    switch (node.op) {
      case Op::quantize:
        return convert(operand(node, 0), node.grid);
      case Op::rms_norm:
        return rms_norm(node, grid_after(index));
      case Op::linear:
        return linear(node, grid_after(index));
      case Op::rope:
        return rope(node, grid_after(index));
      case Op::attention:
        return attention(index, grid_after(index));
      case Op::swiglu:
        return swiglu(matrix(node, 0), matrix(node, 1), grid_after(index));
      case Op::add:
        return compute({Kind::add, {matrix(node, 0), matrix(node, 1)}}, grid_after(index));
      case Op::embedding:
        break;
    }
    throw InputError("the NPU cannot run '{}'", node.name);
  }

  int rms_norm(const Node& node, const Grid& result) {
    const int gain = constant(row_of(node.tensors[0]));
    const std::int64_t run = shape(gain)[0];
    const int x = run == node.width ? matrix(node, 0) : heads(operand(node, 0), run);
    return compute({.kind = Kind::rms_norm, .inputs = {x, gain}, .epsilon = node.epsilon}, result);
  }

  int linear(const Node& node, const Grid& result) {
    const Step product{.kind = Kind::linear,
                       .inputs = {matrix(node, 0)},
                       .shape = {rows_, node.width},
                       .tensor = node.tensors[0]};
    if (node.tensors.size() == 1) return compute(product, result);
    const int bias = constant(row_of(node.tensors[1]));
    const Grid unbiased =
        covering(result.lowest() - grid(bias).highest(), result.highest() - grid(bias).lowest());
    return compute({Kind::add, {compute(product, unbiased), bias}}, result);
  }

  int rope(const Node& node, const Grid& result) {
    const std::int64_t dim = node.head_dim;
    const int x = widen(heads(operand(node, 0), dim));
    const int swapped = join(Kind::concat, slice(x, dim / 2, dim), slice(x, 0, dim / 2), 2);
    const float reach = std::max(-grid(x).lowest(), grid(x).highest());
    const int kept = compute({Kind::multiply, {x, input(ports_.cosines())}}, covering(-reach, reach));
    const int turned = compute({Kind::multiply, {swapped, input(ports_.sines())}}, covering(-reach, reach));
    return compute({Kind::add, {kept, turned}}, result);
  }

  // The query heads of a group are stacked as rows, so keys and values are never repeated.
  int attention(int index, const Grid& result) {
    const Node& node = graph_.nodes[index];
    if (node.grid == Grid{}) throw InputError("the scores of '{}' have no calibrated range", node.name);
    const std::int64_t dim = node.head_dim;
    const int keys = cached(index, Half::keys, {1, 2, 0});
    const int values = cached(index, Half::values, {1, 0, 2});
    const int by_head =
        transpose(scale(heads(operand(node, 0), dim), 1 / std::sqrt(node.head_dim)), {1, 0, 2});
    const std::int64_t groups = shape(keys)[0];
    const int queries = reshape(by_head, {groups, node.width / dim / groups * rows_, dim});

    const int scores = matmul(queries, keys, node.grid);
    const int masked = compute({Kind::add, {scores, input(ports_.mask())}}, masked_grid(node));
    const int mixed = matmul(compute({Kind::softmax, {masked}}, unit_grid), values, result);
    return transpose(reshape(mixed, shape(by_head)), {1, 0, 2});
  }

  /// All the keys or values that an attention sees. Like the rest of its insides, they start out 16-bit.
  int cached(int attention, Half half, const Shape& order) {
    const Node& node = graph_.nodes[attention];
    const Port port = ports_.fresh(attention, half);
    const int fresh = transpose(heads(operand(node, static_cast<int>(half)), node.head_dim), order);
    if (ports_.call().past == 0) return fresh;
    output(port, fresh);
    Port past = ports_.past(attention, half);
    past.grid = widened(past.grid);
    const int earlier = input(past);
    return convert(join(Kind::append, earlier, widen(fresh), position_axis(half)), port.grid);
  }

  int swiglu(int gate, int up, const Grid& result) {
    const int sigmoid = compute({Kind::sigmoid, {gate}}, unit_grid);
    const int silu = compute({Kind::multiply, {gate, sigmoid}}, covering(lowest_silu, grid(gate).highest()));
    return compute({Kind::multiply, {silu, up}}, result);
  }

  /// The NPU refuses most mixtures of widths, so a step is 16-bit throughout if any part of it is. Unless
  /// given, its shape is that of its first operand.
  int compute(Step step, const Grid& result) {
    const bool wide =
        result.bits == 16 || std::ranges::any_of(step.inputs, [&](int x) { return grid(x).bits == 16; });
    for (int& x : step.inputs) x = wide ? widen(x) : x;
    step.grid = wide ? widened(result) : result;
    if (step.shape.empty()) step.shape = shape(step.inputs[0]);
    return add(std::move(step));
  }

  /// 16 bits by 8.
  int matmul(int a, int b, const Grid& result) {
    return add({Kind::matmul, {widen(a), b}, {shape(a)[0], shape(a)[1], shape(b)[2]}, widened(result)});
  }

  /// The grid shrinks with the values, so no precision is lost.
  int scale(int x, double factor) {
    Grid scaled = grid(x);
    scaled.scale *= static_cast<float>(factor);
    return compute({Kind::multiply, {x, constant({static_cast<float>(factor)})}}, scaled);
  }

  int join(Kind kind, int first, int second, int axis) {
    Shape joined = shape(first);
    joined[axis] += shape(second)[axis];
    return add({kind, {first, second}, joined, grid(first), {axis}});
  }

  int slice(int x, std::int64_t start, std::int64_t end) {
    Shape part = shape(x);
    part.back() = end - start;
    return add({Kind::slice, {x}, part, grid(x), {start, end}});
  }

  int transpose(int x, const Shape& order) {
    Shape moved = order;
    for (std::int64_t& axis : moved) axis = shape(x)[axis];
    return add({Kind::transpose, {x}, moved, grid(x), order});
  }

  int reshape(int x, const Shape& to) { return shape(x) == to ? x : add({Kind::reshape, {x}, to, grid(x)}); }
  int heads(int x, std::int64_t dim) { return reshape(x, {rows_, elements(shape(x)) / rows_ / dim, dim}); }
  int convert(int x, const Grid& to) { return grid(x) == to ? x : add({Kind::convert, {x}, shape(x), to}); }
  int widen(int x) { return convert(x, widened(grid(x))); }

  int constant(const std::vector<float>& values) {
    const auto [low, high] = std::ranges::minmax(values);
    return add({.kind = Kind::constant,
                .shape = {std::ssize(values)},
                .grid = covering(low, high),
                .values = values});
  }

  int input(const Port& port) {
    if (!inputs_.contains(port.name)) {
      inputs_[port.name] =
          convert(add({.kind = Kind::input, .shape = port.shape, .name = port.name}), port.grid);
    }
    return inputs_[port.name];
  }

  void output(const Port& port, int x) {
    result_.outputs.push_back({port.name, convert(reshape(x, port.shape), Grid{})});
  }

  int add(Step step) {
    if (step.name.empty()) step.name = name_;
    result_.steps.push_back(std::move(step));
    return static_cast<int>(result_.steps.size()) - 1;
  }

  /// Of the quantize nodes that read a node, the widest's.
  Grid grid_after(int index) const {
    Grid widest;
    for (const Node& node : std::span(graph_.nodes).subspan(index)) {
      if (node.op == Op::quantize && node.inputs[0] == index && node.grid.bits > widest.bits)
        widest = node.grid;
    }
    if (widest == Grid{}) throw InputError("'{}' has no calibrated range", graph_.nodes[index].name);
    return widest;
  }

  std::vector<float> row_of(int index) const {
    const Tensor& tensor = graph_.tensors[index];
    std::vector<float> values(tensor.columns);
    read_row(tensor, weights_.data(tensor), 0, values);
    return values;
  }

  int operand(const Node& node, int place) const { return steps_.at(node.inputs[place]); }
  int matrix(const Node& node, int place) {
    return reshape(operand(node, place), {rows_, graph_.nodes[node.inputs[place]].width});
  }
  Shape shape(int step) const { return result_.steps[step].shape; }
  Grid grid(int step) const { return result_.steps[step].grid; }

  const Graph& graph_;
  const Weights& weights_;
  const Ports& ports_;
  std::int64_t rows_;
  NpuGraph result_;
  std::string name_;                   ///< Of the node being translated.
  std::map<int, int> steps_;           ///< The step that gives each node's value.
  std::map<std::string, int> inputs_;  ///< Likewise for each port.
};

}  // namespace

NpuGraph translate(const Graph& graph, const Weights& weights, const Ports& ports, int begin, int end) {
  return Translator(graph, weights, ports).run(begin, end);
}

}  // namespace assay::qnn
