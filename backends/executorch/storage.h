#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "assay/backends/executorch/method.h"
#include "assay/runtime/program/graph.h"

namespace assay::pte {

/// Some bytes of a program's weights.
struct Range {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  auto operator<=>(const Range&) const = default;
};

/// Bytes that the delegate fetches by name. The key is empty when there are none.
struct Named {
  std::string key;
  std::uint64_t bytes = 0;
};

/// A linear layer's weights, as the delegate takes them.
struct Matrix {
  int rows = 0;
  int columns = 0;
  Scheme scheme;
  Named weights;
  Named scales;
};

/// The weights of a .pte, which both runtimes read in place. The linear layers come first. After them lies
/// ExecuTorch's constant segment, which it keeps in memory: the table, the vectors, and what lowering adds.
class Storage {
 public:
  /// Sets the offset of each tensor. `hashes` has one for each, of its shape, scheme and bytes: ExecuTorch
  /// shares packed weights by their key among all the programs of a process.
  Storage(Graph& graph, std::vector<std::string> hashes);

  Matrix matrix(int tensor);
  Named named(std::span<const float> values);

  /// A tensor's floats or codes, and its scales, as constants of a method.
  TensorValue weights(int tensor, Element element, Shape shape) const;
  TensorValue scales(int tensor) const;
  TensorValue constant(std::span<const std::byte> bytes, Element element, Shape shape);

  const std::map<std::string, Range>& names() const { return names_; }
  Range constant_segment() const { return {constants_offset_, bytes() - constants_offset_}; }

  /// What lowering added. It ends the weights.
  const std::string& additions() const { return additions_; }
  std::uint64_t bytes() const { return additions_offset_ + additions_.size(); }

 private:
  Range append(std::span<const std::byte> bytes);
  Named name(const std::string& key, Range range);

  const Graph& graph_;
  std::vector<std::string> hashes_;
  std::map<std::string, Range> names_;
  std::string additions_;
  std::uint64_t constants_offset_ = 0;
  std::uint64_t additions_offset_ = 0;
};

}  // namespace assay::pte
