#include "assay/backends/executorch/partition.h"

#include <algorithm>
#include <array>

#include "assay/runtime/platform/mapping.h"
#include "delegate_generated.h"

namespace assay::pte {
namespace {

using delegate::Operation;
using delegate::Type;
using Id = Partition::Id;

constexpr std::uint32_t absent = ~0U;

enum class Direction : std::uint8_t { inner, input, output };

struct Operand {
  Shape shape;
  Type type = Type::fp32;
  Named weights;
  Named scales;
  int group = 0;
  Direction direction = Direction::inner;
  std::uint32_t argument = absent;
};

struct [[gnu::packed]] BlobHeader {
  std::uint32_t padding = 0;
  std::array<char, 4> magic{'X', 'H', '0', '0'};
  std::uint16_t header_bytes = sizeof(BlobHeader);
  std::uint32_t graph_offset = 32;
  std::uint32_t graph_bytes = 0;
  std::uint32_t constants_offset = 0;
  std::uint64_t constants_bytes = 0;  ///< Ours are all named, and lie elsewhere.
};

std::uint32_t number(Id id) { return static_cast<std::uint32_t>(id); }

std::vector<std::uint32_t> unsigned_sizes(const Shape& shape) { return {shape.begin(), shape.end()}; }

Type type_of(const Scheme& scheme) {
  if (!scheme.quantized()) return Type::fp32;
  if (scheme.bits == 8) return Type::int8_by_row;
  return scheme.group > 0 ? Type::int4_by_group : Type::int4_by_row;
}

Shape broadcast(Shape longer, Shape shorter) {
  if (longer.size() < shorter.size()) std::swap(longer, shorter);
  std::transform(shorter.rbegin(), shorter.rend(), longer.rbegin(), longer.rbegin(),
                 [](int one, int other) { return one == 1 ? other : one; });
  return longer;
}

std::string with_header(const flatbuffers::FlatBufferBuilder& graph) {
  BlobHeader header{.graph_bytes = graph.GetSize()};
  header.constants_offset = round_up(header.graph_offset + header.graph_bytes, 16);
  std::string blob(reinterpret_cast<const char*>(&header), sizeof header);
  blob.resize(header.graph_offset);
  blob.append(reinterpret_cast<const char*>(graph.GetBufferPointer()), graph.GetSize());
  blob.resize(header.constants_offset);
  return blob;
}

}  // namespace

/// Nodes are encoded as they come. Operands wait, since any of them may yet become an output.
struct Partition::Draft {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<Operand> operands;
  std::vector<Slot> arguments;
  std::vector<flatbuffers::Offset<delegate::Node>> nodes;
  std::vector<flatbuffers::Offset<delegate::Constant>> constants{delegate::CreateConstant(builder)};

  std::uint32_t define(Operand operand) {
    operands.push_back(std::move(operand));
    return operands.size() - 1;
  }

  void pass(std::uint32_t id, Direction direction, Slot slot) {
    operands[id].direction = direction;
    operands[id].argument = arguments.size();
    arguments.push_back(slot);
  }

  Id node(Operation operation, auto table, std::uint32_t result) {
    nodes.push_back(delegate::CreateNode(builder, operation, table.Union()));
    return Id{result};
  }

  Id unary(Operation operation, Id x, Operand operand) {
    const std::uint32_t y = define(std::move(operand));
    return node(operation, delegate::CreateUnary(builder, number(x), y), y);
  }

  Id binary(Operation operation, Id left, Id right) {
    const std::uint32_t y = define({broadcast(operands[number(left)].shape, operands[number(right)].shape)});
    return node(operation, delegate::CreateBinary(builder, number(left), number(right), y), y);
  }

  std::uint32_t constant(const Named& data) {
    if (data.key.empty()) return 0;
    constants.push_back(delegate::CreateConstantDirect(builder, ~0ULL, data.bytes, data.key.c_str()));
    return constants.size() - 1;
  }

  std::pair<delegate::Scales, flatbuffers::Offset<void>> encode_scales(const Operand& operand) {
    if (operand.type == Type::int8_by_token) {
      return {delegate::Scales::TokenScales, delegate::CreateTokenScales(builder, 1).Union()};
    }
    const std::vector<float> none;
    const std::uint32_t scales = constant(operand.scales);
    const std::uint32_t rows = operand.shape[0];
    if (operand.group == 0) {
      return {delegate::Scales::RowScales,
              delegate::CreateRowScalesDirect(builder, &none, 0, scales, rows).Union()};
    }
    const std::uint32_t count = rows * (operand.shape[1] / operand.group);
    return {delegate::Scales::GroupScales,
            delegate::CreateGroupScalesDirect(builder, &none, 0, operand.group, scales, count).Union()};
  }

  flatbuffers::Offset<delegate::Value> encode(std::uint32_t id, const Method& method) {
    const Operand& operand = operands[id];
    const std::vector<std::uint32_t> shape = unsigned_sizes(method.bound(operand.shape));
    const auto tensor =
        delegate::CreateTensorDirect(builder, operand.type, shape.size(), &shape, constant(operand.weights),
                                     operand.argument, static_cast<std::uint32_t>(operand.direction), id);
    if (operand.type == Type::fp32) {
      return delegate::CreateValue(builder, delegate::Content::Tensor, tensor.Union());
    }
    const auto [kind, scales] = encode_scales(operand);
    return delegate::CreateValue(builder, delegate::Content::QuantizedTensor,
                                 delegate::CreateQuantizedTensor(builder, tensor, kind, scales).Union());
  }

  std::string encode(const Method& method) {
    std::vector<flatbuffers::Offset<delegate::Value>> values;
    std::vector<std::uint32_t> inputs;
    std::vector<std::uint32_t> outputs;
    for (std::uint32_t id = 0; id < operands.size(); ++id) {
      values.push_back(encode(id, method));
      if (operands[id].direction == Direction::input) inputs.push_back(id);
      if (operands[id].direction == Direction::output) outputs.push_back(id);
    }
    delegate::FinishGraphBuffer(
        builder, delegate::CreateGraphDirect(builder, "0", &nodes, &values, arguments.size(), &inputs,
                                             &outputs, &constants));
    return with_header(builder);
  }
};

Partition::Partition(Method& method) : method_(method), draft_(std::make_unique<Draft>()) {}
Partition::~Partition() = default;

Id Partition::input(Slot slot) {
  const auto passed = std::ranges::find_if(draft_->operands, [&](const Operand& operand) {
    return operand.direction == Direction::input && draft_->arguments[operand.argument] == slot;
  });
  if (passed != draft_->operands.end()) return static_cast<Id>(passed - draft_->operands.begin());
  const std::uint32_t id = draft_->define({method_.tensor(slot).shape});
  draft_->pass(id, Direction::input, slot);
  return Id{id};
}

Slot Partition::output(Id value) {
  const Slot slot = method_.add(TensorValue{.shape = shape(value)});
  draft_->pass(number(value), Direction::output, slot);
  return slot;
}

void Partition::end_call() {
  method_.calls.push_back({.graph = draft_->encode(method_), .arguments = draft_->arguments});
  draft_ = std::make_unique<Draft>();
}

Shape Partition::shape(Id value) const { return draft_->operands[number(value)].shape; }

Id Partition::add(Id left, Id right) { return draft_->binary(Operation::add, left, right); }
Id Partition::multiply(Id left, Id right) { return draft_->binary(Operation::multiply, left, right); }
Id Partition::square(Id x) { return draft_->unary(Operation::square, x, {shape(x)}); }
Id Partition::sigmoid(Id x) { return draft_->unary(Operation::sigmoid, x, {shape(x)}); }
Id Partition::reciprocal_root(Id x) { return draft_->unary(Operation::reciprocal_root, x, {shape(x)}); }

Id Partition::reshape(Id x, const Shape& shape) {
  if (shape == this->shape(x)) return x;
  static_assert(each_token == 0, "which is how the delegate marks the size to work out");
  const std::vector<std::uint32_t> sizes = unsigned_sizes(shape);
  const std::uint32_t y = draft_->define({shape});
  return draft_->node(Operation::reshape,
                      delegate::CreateReshapeDirect(draft_->builder, sizes.size(), &sizes, number(x), y), y);
}

Id Partition::pool(Id x) {
  Shape pooled = shape(x);
  pooled.erase(pooled.end() - 3, pooled.end() - 1);
  return draft_->unary(Operation::pool, x, {pooled});
}

Id Partition::linear(Id x, const Matrix& matrix, const Named& bias) {
  Shape result = shape(x);
  // XNNPACK moves this step into each product that follows it, so sharing it would save nothing.
  if (matrix.scheme.activation_bits > 0)
    x = draft_->unary(Operation::quantize, x, {result, Type::int8_by_token});
  result.back() = matrix.rows;
  const std::uint32_t weights = draft_->define({{matrix.rows, matrix.columns},
                                                type_of(matrix.scheme),
                                                matrix.weights,
                                                matrix.scales,
                                                matrix.scheme.group});
  const std::uint32_t offsets = bias.key.empty() ? absent : draft_->define({{matrix.rows}, Type::fp32, bias});
  const std::uint32_t y = draft_->define({result});
  return draft_->node(Operation::linear,
                      delegate::CreateLinear(draft_->builder, number(x), weights, offsets, y), y);
}

}  // namespace assay::pte
