#include "assay/backends/executorch/storage.h"

#include "assay/runtime/hash.h"
#include "assay/runtime/platform/mapping.h"
#include "assay/runtime/program/layout.h"

namespace assay::pte {
namespace {

Range weights_of(const Tensor& tensor) { return {tensor.offset, tensor.rows * RowLayout(tensor).row_bytes}; }

Range scales_of(const Tensor& tensor) {
  const RowLayout layout(tensor);
  return {tensor.offset + layout.scales, tensor.rows * layout.row_scale_bytes};
}

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

Storage::Storage(Graph& graph, std::vector<std::string> hashes) : graph_(graph), hashes_(std::move(hashes)) {
  std::vector<bool> is_constant(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    const std::span<const int> tensors = node.tensors;
    for (const int tensor : tensors.subspan(node.op == Op::linear ? 1 : 0)) is_constant[tensor] = true;
  }
  const auto place = [&](bool constants, std::uint64_t offset) {
    for (std::size_t i = 0; i < graph.tensors.size(); ++i) {
      if (is_constant[i] != constants) continue;
      graph.tensors[i].offset = offset;
      offset += graph.tensors[i].bytes();
    }
    return offset;
  };
  constants_offset_ = place(false, 0);
  additions_offset_ = place(true, constants_offset_);
}

Matrix Storage::matrix(int tensor) {
  const Tensor& stored = graph_.tensors[tensor];
  return {stored.rows, stored.columns, stored.scheme, name(hashes_[tensor], weights_of(stored)),
          stored.scheme.quantized() ? name(hashes_[tensor] + ".scales", scales_of(stored)) : Named{}};
}

Named Storage::named(std::span<const float> values) {
  const std::string key = hash_of(text_of(std::as_bytes(values)));
  return name(key, names_.contains(key) ? names_[key] : append(std::as_bytes(values)));
}

TensorValue Storage::weights(int tensor, Element element, Shape shape) const {
  return {element, std::move(shape), Home::constant, graph_.tensors[tensor].offset};
}

TensorValue Storage::scales(int tensor) const {
  const Tensor& stored = graph_.tensors[tensor];
  return {stored.scheme.float_type == DType::bf16 ? Element::bf16 : Element::fp32,
          {stored.rows, stored.scheme.groups(stored.columns)},
          Home::constant,
          scales_of(stored).offset};
}

TensorValue Storage::constant(std::span<const std::byte> bytes, Element element, Shape shape) {
  return {element, std::move(shape), Home::constant, append(bytes).offset};
}

Range Storage::append(std::span<const std::byte> bytes) {
  const Range range{this->bytes(), bytes.size()};
  additions_ += text_of(bytes);
  // XNNPACK reads a little past the end of its inputs.
  additions_.resize(round_up(additions_.size(), tensor_alignment) + tensor_alignment);
  return range;
}

Named Storage::name(const std::string& key, Range range) {
  names_.emplace(key, range);
  return {key, range.bytes};
}

}  // namespace assay::pte
