#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/program/recipe.h"
#include "assay/runtime/program/scheme.h"

namespace assay {

/// How a tensor's bytes are ordered. docs/program-format.md specifies each.
enum class Layout : std::uint8_t { rows, panels };

/// A constant matrix. A vector has one row.
struct Tensor {
  std::string name;
  int rows = 0;
  int columns = 0;
  Scheme scheme;
  Layout layout = Layout::rows;
  std::uint64_t offset = 0;  ///< From the start of the program's weights.
  bool stored = true;        ///< False when the program holds it only inside an attachment.

  std::uint64_t elements() const { return static_cast<std::uint64_t>(rows) * columns; }
  std::uint64_t bytes() const;
};

/// Every operation maps fp32 rows, one a token, to fp32 rows.
enum class Op : std::uint8_t {
  embedding,  ///< () with {table}: the row of each token id.
  rms_norm,   ///< (x) with {gain}: normalizes each run of the gain's width.
  linear,     ///< (x) with {weight} or {weight, bias}.
  rope,       ///< (x) with {frequencies}: in each head, rotates channel i with channel i + head_dim/2.
  attention,  ///< (q, k, v), with {key scales, value scales} for a static cache. Causal; owns a KV cache.
  swiglu,     ///< (gate, up): silu(gate) * up.
  add,        ///< (a, b).
  quantize,   ///< (x): the nearest value of the node's grid. A quantize step, then a dequantize step.
};

std::string_view name_of(Op op);

/// No head is wider, so kernels may keep one on the stack.
constexpr int largest_head = 512;

/// The values of a statically quantized activation: scale * (code - zero_point), for each unsigned code.
/// Ties round to even, and what lies outside saturates.
struct Grid {
  int bits = 0;  ///< 8 or 16; 0 when there is no grid.
  float scale = 0;
  int zero_point = 0;

  float lowest() const { return scale * static_cast<float>(-zero_point); }
  float highest() const { return scale * static_cast<float>((1 << bits) - 1 - zero_point); }

  bool operator==(const Grid&) const = default;
};

/// An operation and the value that it gives. Values are numbered by their nodes.
struct Node {
  Op op = Op::add;
  std::string name;
  int width = 0;
  std::vector<int> inputs;   ///< Earlier nodes.
  std::vector<int> tensors;  ///< Indices into Graph::tensors.
  int head_dim = 0;          ///< For rope and attention.
  float epsilon = 0;         ///< For rms_norm.
  Grid grid;                 ///< For quantize. For attention, that of its scores, on targets that round them.
};

/// Nodes [begin, end) that read nothing outside but node begin - 1, and give nothing but node end - 1.
struct Block {
  std::string name;
  int begin = 0;
  int end = 0;
};

/// A model as every back end sees it. The last node gives the logits.
struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;
  std::vector<Block> blocks;
  KvMode kv = KvMode::cache;
  DType kv_type = DType::fp32;  ///< Of a float cache.

  int vocabulary() const { return nodes.back().width; }
  std::uint64_t weight_bytes() const;

  /// Bytes of KV cache for each token of context.
  std::uint64_t cache_bytes_per_token() const;

  /// Throws InputError, naming the node or tensor, unless every index, shape and scheme is consistent.
  void validate() const;
};

}  // namespace assay
