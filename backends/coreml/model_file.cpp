// Each function here gives one message of Apple's Model.proto, FeatureTypes.proto or MIL.proto, and the
// enumeration that opens it has the numbers of that message's fields.
#include "assay/backends/coreml/model_file.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>

#include "assay/backends/coreml/builder.h"

namespace assay::mil {
namespace {

/// The bytes of a protobuf message.
class Message {
 public:
  Message& add(int field, std::int64_t number) {
    protozero::pbf_writer(bytes_).add_int64(field, number);
    return *this;
  }
  Message& add(int field, std::string_view text) {
    protozero::pbf_writer(bytes_).add_bytes(field, text.data(), text.size());
    return *this;
  }
  Message& add(int field, const std::vector<int>& numbers) {
    protozero::pbf_writer(bytes_).add_packed_int32(field, numbers.begin(), numbers.end());
    return *this;
  }
  Message& add(int field, const Message& nested) { return add(field, nested.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

enum EntryField { entry_key = 1, entry_value = 2 };
enum ModelField { model_specification = 1, model_description = 2, model_program = 502 };
enum DescriptionField {
  described_input = 1,
  described_output = 10,
  described_state = 13,
  described_metadata = 100
};
enum MetadataField { user_defined = 100 };

/// One of a map. A named type, a range and a place in the weight file have the same form.
template <class Key, class Content>
Message entry(const Key& key, const Content& content) {
  return Message().add(entry_key, key).add(entry_value, content);
}

/// A message that only wraps its first field.
template <class Content>
Message wrapped(const Content& content) {
  return Message().add(1, content);
}

Message tensor_type(Element element, const Shape& shape) {
  enum { data_type = 1, rank = 2, dimensions = 3 };
  enum { constant = 1, unknown = 2 };
  Message type = Message().add(data_type, static_cast<int>(element)).add(rank, std::ssize(shape));
  for (const int size : shape)
    type.add(dimensions,
             size == flexible ? Message().add(unknown, Message()) : Message().add(constant, wrapped(size)));
  return wrapped(type);
}

Message named_tensor(const Value& value) {
  return entry(value.name, tensor_type(value.element, value.shape));
}

Message named_state(const Value& value) {
  enum { state_type = 5 };
  return entry(value.name, Message().add(state_type, wrapped(tensor_type(value.element, value.shape))));
}

Message tensor_value(const Constant& constant) {
  enum { ints = 2, bools = 3, strings = 4, bytes = 7 };
  if (constant.numbers.empty())
    return Message().add(constant.element == Element::text ? strings : bytes, wrapped(constant.bytes));
  return Message().add(constant.element == Element::boolean ? bools : ints, wrapped(constant.numbers));
}

Message value_of(const Constant& constant) {
  enum { type = 2, immediate = 3, blob_file = 5 };
  Message value = Message().add(type, tensor_type(constant.element, constant.shape));
  return constant.blob == 0 ? value.add(immediate, wrapped(tensor_value(constant)))
                            : value.add(blob_file, entry("@model_path/weights/weight.bin", constant.blob));
}

Message operation_of(const Operation& operation) {
  enum { type = 1, inputs = 2, outputs = 3, attributes = 5 };
  enum { bindings = 1 };
  enum { bound_name = 1, bound_value = 2 };
  Message message = Message().add(type, operation.type);
  for (const auto& [parameter, names] : operation.inputs) {
    Message argument;
    for (const std::string& name : names) argument.add(bindings, Message().add(bound_name, name));
    message.add(inputs, entry(parameter, argument));
  }
  for (const auto& [parameter, constant] : operation.literals)
    message.add(inputs, entry(parameter, wrapped(Message().add(bound_value, value_of(constant)))));
  if (operation.type != "write_state") message.add(outputs, named_tensor(operation.result));
  message.add(attributes, entry("name", value_of(text_constant(operation.result.name))));
  for (const auto& [name, constant] : operation.attributes)
    message.add(attributes, entry(name, value_of(constant)));
  return message;
}

Message block_of(const Function& function) {
  enum { outputs = 2, operations = 3 };
  Message block;
  for (const Value& output : function.outputs) block.add(outputs, output.name);
  for (const Operation& operation : function.operations) block.add(operations, operation_of(operation));
  return block;
}

Message program_of(const Function& function, const Ios& ios) {
  enum { version = 1, functions = 2 };
  enum { inputs = 1, opset = 2, blocks = 3 };
  Message main;
  for (const Value& input : function.inputs) main.add(inputs, named_tensor(input));
  for (const Value& state : function.states) main.add(inputs, named_state(state));
  main.add(opset, ios.opset).add(blocks, entry(ios.opset, block_of(function)));
  return Message().add(version, 1).add(functions, entry("main", main));
}

/// A flexible input has a usual shape, here a step's, and a range for each dimension. A flexible output, for
/// which `longest` is 0, has no shape.
Message array_type(const Value& value, int longest = 0) {
  enum { shape = 1, data_type = 2, shape_range = 31 };
  enum { size_ranges = 1 };
  static const std::map<Element, int> numbers{
      {Element::fp16, 0x10010}, {Element::fp32, 0x10020}, {Element::int32, 0x20020}};
  Message array = Message().add(data_type, numbers.at(value.element));
  if (std::ranges::count(value.shape, flexible) == 0) return array.add(shape, value.shape);
  if (longest == 0) return array;

  Shape usual;
  Message ranges;
  for (const int size : value.shape) {
    usual.push_back(size == flexible ? 1 : size);
    ranges.add(size_ranges, entry(usual.back(), size == flexible ? longest : size));
  }
  return array.add(shape, usual).add(shape_range, ranges);
}

Message description_of(const Function& function, const Settings& metadata) {
  enum { name = 1, type = 3 };
  enum { multi_array = 5, state = 8 };
  Message description;
  const auto describe = [&](DescriptionField role, const Value& value, int kind, const Message& details) {
    description.add(role, Message().add(name, value.name).add(type, Message().add(kind, details)));
  };
  for (const Value& value : function.inputs)
    describe(described_input, value, multi_array, array_type(value, function.longest));
  for (const Value& value : function.outputs)
    describe(described_output, value, multi_array, array_type(value));
  for (const Value& value : function.states)
    describe(described_state, value, state, wrapped(array_type(value)));

  Message entries;
  for (const auto& [key, value] : metadata) entries.add(user_defined, entry(key, value));
  return description.add(described_metadata, entries);
}

/// Each occurrence of a field that holds text or a message.
std::vector<std::string> fields_of(const std::string& message, int field) {
  std::vector<std::string> found;
  for (protozero::pbf_reader reader(message); reader.next(field, protozero::pbf_wire_type::length_delimited);)
    found.push_back(reader.get_bytes());
  return found;
}

std::string field_of(const std::string& message, int field) {
  const std::vector<std::string> found = fields_of(message, field);
  return found.empty() ? "" : found.back();
}

}  // namespace

std::string encode_model(const Function& function, const Ios& ios, const Settings& metadata) {
  return Message()
      .add(model_specification, ios.specification)
      .add(model_description, description_of(function, metadata))
      .add(model_program, program_of(function, ios))
      .bytes();
}

std::optional<Settings> decode_metadata(const std::string& model) {
  try {
    if (field_of(model, model_program).empty()) return std::nullopt;
    Settings metadata;
    const std::string entries = field_of(field_of(model, model_description), described_metadata);
    for (const std::string& pair : fields_of(entries, user_defined))
      metadata[field_of(pair, entry_key)] = field_of(pair, entry_value);
    return metadata;
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

}  // namespace assay::mil
