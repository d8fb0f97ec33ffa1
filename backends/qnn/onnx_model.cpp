// Encoded with protozero, which is only headers. Linking protobuf itself would crash, because Debian's
// SentencePiece exports another version of it.
#include "assay/backends/qnn/onnx_model.h"

#include <fmt/core.h>
#include <protozero/pbf_builder.hpp>

namespace assay::qnn {
namespace {

using protozero::pbf_builder;
using Tag = protozero::pbf_tag_type;

// The first that have RMSNormalization.
constexpr int ir_version = 11;
constexpr int operator_set = 23;

// The fields of each message.
enum class ModelField : Tag { ir_version = 1, producer = 2, graph = 7, operator_set = 8 };
enum class OperatorSetField : Tag { version = 2 };
enum class GraphField : Tag { node = 1, name = 2, constant = 5, input = 11, output = 12 };
enum class NodeField : Tag { input = 1, output = 2, name = 3, operation = 4, attribute = 5 };
enum class AttributeField : Tag { name = 1, real = 2, integer = 3, integers = 8, type = 20 };
enum class TensorField : Tag { size = 1, element = 2, name = 8, data = 9, place = 13, is_external = 14 };
enum class EntryField : Tag { key = 1, value = 2 };
enum class EdgeField : Tag { name = 1, type = 2 };
enum class TypeField : Tag { tensor = 1 };
enum class TensorTypeField : Tag { element = 1, shape = 2 };
enum class ShapeField : Tag { axis = 1 };
enum class AxisField : Tag { size = 1 };

enum AttributeType : std::uint8_t { real_type = 1, integer_type = 2, integers_type = 7 };

void write_edge(std::string& graph, GraphField side, const std::string& name, Element element,
                const Shape& shape) {
  pbf_builder<GraphField> parent(graph);
  pbf_builder<EdgeField> edge(parent, side);
  edge.add_string(EdgeField::name, name);
  pbf_builder<TypeField> type(edge, EdgeField::type);
  pbf_builder<TensorTypeField> tensor(type, TypeField::tensor);
  tensor.add_enum(TensorTypeField::element, static_cast<int>(element));
  pbf_builder<ShapeField> axes(tensor, TensorTypeField::shape);
  for (const std::int64_t size : shape)
    pbf_builder<AxisField>(axes, ShapeField::axis).add_int64(AxisField::size, size);
}

template <class WriteData>
std::string write_constant(std::string& graph, int number, Element element, const Shape& shape,
                           WriteData write_data) {
  std::string name = fmt::format("constant_{}", number);
  pbf_builder<GraphField> parent(graph);
  pbf_builder<TensorField> tensor(parent, GraphField::constant);
  for (const std::int64_t size : shape) tensor.add_int64(TensorField::size, size);
  tensor.add_enum(TensorField::element, static_cast<int>(element));
  tensor.add_string(TensorField::name, name);
  write_data(tensor);
  return name;
}

void write_attribute(pbf_builder<NodeField>& node, const Attribute& attribute) {
  pbf_builder<AttributeField> message(node, NodeField::attribute);
  message.add_string(AttributeField::name, attribute.name);
  if (const auto* integer = std::get_if<std::int64_t>(&attribute.value)) {
    message.add_int64(AttributeField::integer, *integer);
    message.add_enum(AttributeField::type, integer_type);
  } else if (const auto* real = std::get_if<float>(&attribute.value)) {
    message.add_float(AttributeField::real, *real);
    message.add_enum(AttributeField::type, real_type);
  } else {
    for (const std::int64_t item : std::get<Shape>(attribute.value))
      message.add_int64(AttributeField::integers, item);
    message.add_enum(AttributeField::type, integers_type);
  }
}

}  // namespace

void OnnxModel::add_input(const std::string& name, Element element, const Shape& shape) {
  write_edge(graph_, GraphField::input, name, element, shape);
}

void OnnxModel::add_output(const std::string& name, Element element, const Shape& shape) {
  write_edge(graph_, GraphField::output, name, element, shape);
}

std::string OnnxModel::add_constant(Element element, const Shape& shape, const std::string& bytes) {
  return write_constant(graph_, ++names_, element, shape, [&](pbf_builder<TensorField>& tensor) {
    tensor.add_bytes(TensorField::data, bytes);
  });
}

std::string OnnxModel::add_constant(Element element, const Shape& shape, const ExternalData& data) {
  return write_constant(graph_, ++names_, element, shape, [&](pbf_builder<TensorField>& tensor) {
    tensor.add_bool(TensorField::is_external, true);
    for (const auto& [key, value] : Settings{{"location", data.file},
                                             {"offset", std::to_string(data.offset)},
                                             {"length", std::to_string(data.bytes)}}) {
      pbf_builder<EntryField> entry(tensor, TensorField::place);
      entry.add_string(EntryField::key, key);
      entry.add_string(EntryField::value, value);
    }
  });
}

std::string OnnxModel::add_node(const std::string& label, const std::string& operation,
                                const std::vector<std::string>& inputs,
                                const std::vector<Attribute>& attributes, std::string result) {
  ++names_;
  if (result.empty()) result = fmt::format("result_{}", names_);
  pbf_builder<GraphField> parent(graph_);
  pbf_builder<NodeField> node(parent, GraphField::node);
  for (const std::string& input : inputs) node.add_string(NodeField::input, input);
  node.add_string(NodeField::output, result);
  node.add_string(NodeField::name, fmt::format("{}/{}", label, names_));
  node.add_string(NodeField::operation, operation);
  for (const Attribute& attribute : attributes) write_attribute(node, attribute);
  return result;
}

std::string OnnxModel::bytes() const {
  std::string graph = graph_;
  pbf_builder<GraphField>(graph).add_string(GraphField::name, "shard");
  std::string bytes;
  pbf_builder<ModelField> model(bytes);
  model.add_int64(ModelField::ir_version, ir_version);
  model.add_string(ModelField::producer, "assay");
  model.add_message(ModelField::graph, graph);
  pbf_builder<OperatorSetField>(model, ModelField::operator_set)
      .add_int64(OperatorSetField::version, operator_set);
  return bytes;
}

}  // namespace assay::qnn
