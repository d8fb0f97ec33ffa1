#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "assay/backends/qnn/npu_graph.h"

// The part of the ONNX format that Assay writes.
namespace assay::qnn {

/// By ONNX's own numbers.
enum class Element : std::uint8_t { fp32 = 1, uint8 = 2, int8 = 3, uint16 = 4, int64 = 7, int4 = 22 };

struct Attribute {
  std::string name;
  std::variant<std::int64_t, float, Shape> value;
};

/// Bytes of a file beside the model.
struct ExternalData {
  std::string file;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

/// A model that is encoded as its parts are added. A node must come after those that it reads.
class OnnxModel {
 public:
  void add_input(const std::string& name, Element element, const Shape& shape);
  void add_output(const std::string& name, Element element, const Shape& shape);

  /// These return the constant's name.
  std::string add_constant(Element element, const Shape& shape, const std::string& bytes);
  std::string add_constant(Element element, const Shape& shape, const ExternalData& data);

  /// Returns the name of its result, which is made up unless given. `label` starts the node's own name.
  std::string add_node(const std::string& label, const std::string& operation,
                       const std::vector<std::string>& inputs, const std::vector<Attribute>& attributes = {},
                       std::string result = "");

  std::string bytes() const;

 private:
  std::string graph_;
  int names_ = 0;
};

}  // namespace assay::qnn
