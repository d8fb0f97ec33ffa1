#include "assay/backends/qnn/qdq.h"

#include <stdexcept>

#include "assay/backends/qnn/grids.h"
#include "assay/backends/qnn/onnx_model.h"

namespace assay::qnn {
namespace {

using Names = std::vector<std::string>;

Element element_of(const Grid& grid) {
  if (grid == Grid{}) throw std::logic_error("a graph with float edges reached the NPU");
  return grid.bits == 8 ? Element::uint8 : Element::uint16;
}

Attribute axis(std::int64_t index) { return {"axis", index}; }

class Writer {
 public:
  Writer(const NpuGraph& graph, const WeightFile& weights)
      : graph_(graph), weights_(weights), names_(graph.steps.size()) {}

  std::string run() && {
    for (const auto& [name, index] : graph_.outputs) {
      names_[index] = name;
      model_.add_output(name, element_of(graph_.steps[index].grid), graph_.steps[index].shape);
    }
    for (std::size_t index = 0; index < names_.size(); ++index) {
      label_ = graph_.steps[index].name;
      names_[index] = write(graph_.steps[index], names_[index]);
    }
    return model_.bytes();
  }

 private:
  /// Returns the name of the step's integers, which is `output` if it has one.
  std::string write(const Step& step, const std::string& output) {
    if (step.kind == Kind::constant) return codes(step.grid, step.shape, step.values);
    if (step.kind == Kind::input) {
      model_.add_input(step.name, element_of(step.grid), step.shape);
      return step.name;
    }
    Names operands;
    operands.reserve(step.inputs.size());
    for (const int input : step.inputs) {
      operands.push_back(node("DequantizeLinear", on_grid(names_[input], graph_.steps[input].grid)));
    }
    return model_.add_node(label_, "QuantizeLinear", on_grid(operation(step, operands), step.grid), {},
                           output);
  }

  std::string operation(const Step& step, const Names& operands) {
    switch (step.kind) {
      case Kind::convert:
        return operands[0];
      case Kind::linear:
        return node("MatMul", {operands[0], dequantized(weights_.matrix(step.tensor))});
      case Kind::matmul:
        return node("MatMul", operands);
      case Kind::add:
        return node("Add", operands);
      case Kind::multiply:
        return node("Mul", operands);
      case Kind::sigmoid:
        return node("Sigmoid", operands);
      case Kind::softmax:
        return node("Softmax", operands, {axis(-1)});
      case Kind::rms_norm:
        return node("RMSNormalization", operands, {axis(-1), {"epsilon", step.epsilon}});
      case Kind::reshape:
        return node("Reshape", {operands[0], integers(step.shape)});
      case Kind::transpose:
        return node("Transpose", operands, {{"perm", step.axes}});
      case Kind::slice:
        return node("Slice", {operands[0], integers({step.axes[0]}), integers({step.axes[1]}),
                              integers({std::ssize(step.shape) - 1})});
      case Kind::concat:
      case Kind::append:
        return node("Concat", operands, {axis(step.axes[0])});
      default:
        throw std::logic_error("a step is no operation");
    }
  }

  /// Blocks stay one integer product only in this very form, with every zero point spelt out.
  std::string dequantized(const NpuMatrix& matrix) {
    const Element element = matrix.bits == 4 ? Element::int4 : Element::int8;
    const std::string weights =
        model_.add_constant(element, {matrix.inputs, matrix.outputs},
                            ExternalData{weights_.path().filename(), matrix.offset, matrix.bytes()});
    const Shape outputs{matrix.outputs};
    const std::string scales = constant(Element::fp32, outputs, matrix.scales);
    if (matrix.block == 0)
      return node("DequantizeLinear", {weights, scales, zeros(element, outputs)}, {axis(1)});

    const Shape blocks{matrix.inputs / matrix.block, matrix.outputs};
    const std::string multipliers = constant(Element::uint8, blocks, matrix.multipliers);
    const std::string block_scales =
        node("DequantizeLinear", {multipliers, scales, zeros(Element::uint8, outputs)}, {axis(1)});
    return node("DequantizeLinear", {weights, block_scales, zeros(element, blocks)},
                {axis(0), {"block_size", std::int64_t{matrix.block}}});
  }

  /// The inputs of a node that quantizes or dequantizes.
  Names on_grid(const std::string& value, const Grid& grid) {
    return {value, constant<float>(Element::fp32, {}, {grid.scale}), codes(grid, {}, {0})};
  }

  std::string codes(const Grid& grid, const Shape& shape, const std::vector<float>& values) {
    std::vector<std::byte> bytes(values.size() * grid.bits / 8);
    encode(grid, values, bytes.data());
    return constant(element_of(grid), shape, bytes);
  }

  std::string zeros(Element element, const Shape& shape) {
    const std::int64_t bytes = element == Element::int4 ? (elements(shape) + 1) / 2 : elements(shape);
    return constant(element, shape, std::vector<std::byte>(bytes));
  }

  std::string integers(const Shape& values) { return constant(Element::int64, {std::ssize(values)}, values); }

  template <class T>
  std::string constant(Element element, const Shape& shape, const std::vector<T>& values) {
    return model_.add_constant(
        element, shape, std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)));
  }

  std::string node(const std::string& operation, const Names& inputs,
                   const std::vector<Attribute>& attributes = {}) {
    return model_.add_node(label_, operation, inputs, attributes);
  }

  const NpuGraph& graph_;
  const WeightFile& weights_;
  OnnxModel model_;
  Names names_;        ///< Of each step's integers.
  std::string label_;  ///< The model's node, which the compiler's complaints then quote.
};

}  // namespace

std::string to_onnx(const NpuGraph& graph, const WeightFile& weights) { return Writer(graph, weights).run(); }

}  // namespace assay::qnn
