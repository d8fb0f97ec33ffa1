#include "assay/runtime/program/graph.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "assay/runtime/error.h"
#include "assay/runtime/program/layout.h"

namespace assay {
namespace {

// Far above any model's, and low enough that sizes never overflow.
constexpr int largest_dimension = 1 << 22;

bool within(int value, int lowest, int highest) { return value >= lowest && value <= highest; }

bool valid(const Scheme& scheme) {
  const auto whole_chunks = [](int group) {
    return within(group, 0, largest_dimension) && group % PanelLayout::chunk_columns == 0;
  };
  if (scheme.float_type > DType::bf16 || !within(scheme.bits, 0, 8)) return false;
  if (!scheme.quantized()) return scheme == Scheme{.float_type = scheme.float_type};
  const bool levels_fit =
      scheme.levels.empty() || (scheme.symmetric && scheme.levels.size() == 1U << scheme.bits);
  return levels_fit && whole_chunks(scheme.group) && whole_chunks(scheme.activation_group) &&
         (scheme.activation_bits == 0 || scheme.activation_bits == 8) && within(scheme.scale_steps, 0, 255);
}

bool valid(const Grid& grid) {
  return (grid.bits == 8 || grid.bits == 16) && std::isnormal(grid.scale) && grid.scale > 0 &&
         within(grid.zero_point, 0, (1 << grid.bits) - 1);
}

bool valid(const Tensor& tensor) {
  return within(tensor.rows, 1, largest_dimension) && within(tensor.columns, 1, largest_dimension) &&
         tensor.layout <= Layout::panels && valid(tensor.scheme);
}

bool shapes_agree(const Graph& graph, const Node& node) {
  const auto takes = [&](std::size_t inputs, std::size_t tensors) {
    return node.inputs.size() == inputs && node.tensors.size() == tensors;
  };
  const auto input = [&](int i) { return graph.nodes[node.inputs[i]].width; };
  const auto tensor = [&](int i) -> const Tensor& { return graph.tensors[node.tensors[i]]; };
  const auto is_vector = [&](int i, int size) { return tensor(i).rows == 1 && tensor(i).columns == size; };
  const bool whole_heads = within(node.head_dim, 2, largest_head) && node.width % node.head_dim == 0;

  switch (node.op) {
    case Op::embedding:
      return takes(0, 1) && tensor(0).columns == node.width && tensor(0).rows == graph.vocabulary();
    case Op::rms_norm:
      return takes(1, 1) && input(0) == node.width && tensor(0).rows == 1 &&
             node.width % tensor(0).columns == 0 && std::isfinite(node.epsilon) && node.epsilon >= 0;
    case Op::linear:
      return (takes(1, 1) || (takes(1, 2) && is_vector(1, node.width))) && tensor(0).rows == node.width &&
             tensor(0).columns == input(0);
    case Op::rope:
      return takes(1, 1) && input(0) == node.width && whole_heads && node.head_dim % 2 == 0 &&
             is_vector(0, node.head_dim / 2);
    case Op::attention:
      return (graph.kv == KvMode::int8_static
                  ? takes(3, 2) && is_vector(0, input(1)) && is_vector(1, input(2))
                  : takes(3, 0)) &&
             whole_heads && input(0) == node.width && input(1) == input(2) && input(1) % node.head_dim == 0 &&
             node.width % input(1) == 0;
    case Op::swiglu:
    case Op::add:
      return takes(2, 0) && input(0) == node.width && input(1) == node.width;
    case Op::quantize:
      return takes(1, 0) && input(0) == node.width && node.grid != Grid{};
  }
  return false;
}

void validate_block(const Graph& graph, const Block& block) {
  for (int index = block.begin; index < block.end; ++index) {
    const Node& node = graph.nodes[index];
    const auto in_reach = [&](int input) { return within(input, std::max(block.begin - 1, 0), index - 1); };
    const auto exists = [&](int tensor) {
      return within(tensor, 0, static_cast<int>(graph.tensors.size()) - 1);
    };
    if (!within(node.width, 1, largest_dimension) || !std::ranges::all_of(node.inputs, in_reach) ||
        !std::ranges::all_of(node.tensors, exists) || !shapes_agree(graph, node) ||
        (node.grid != Grid{} && !valid(node.grid))) {
      throw InputError("operation '{}' does not fit its inputs or tensors", node.name);
    }
  }
}

}  // namespace

std::string_view name_of(Op op) {
  return std::array{"embedding", "rms_norm", "linear", "rope", "attention", "swiglu", "add", "quantize"}.at(
      static_cast<std::size_t>(op));
}

std::uint64_t Graph::weight_bytes() const {
  std::uint64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.stored ? tensor.bytes() : 0;
  return bytes;
}

std::uint64_t Graph::cache_bytes_per_token() const {
  // A target that compiled the graph keeps rounded keys and values as codes. The CPU keeps them as floats.
  const bool compiled = !std::ranges::all_of(tensors, &Tensor::stored);
  std::uint64_t bytes = 0;
  for (const Node& node : nodes) {
    if (node.op != Op::attention || kv == KvMode::off) continue;
    const Node& keys = nodes[node.inputs[1]];
    const std::uint64_t values = 2ULL * keys.width;
    const bool as_codes = kv != KvMode::cache || (compiled && keys.grid.bits == 8);
    bytes += as_codes ? values : values * size_of(kv_type);
    if (kv == KvMode::int8) bytes += values / node.head_dim * sizeof(float);
  }
  return bytes;
}

void Graph::validate() const {
  if (kv > KvMode::int8_static || kv_type > DType::bf16)
    throw InputError("the KV cache is of an unknown kind");
  for (const Tensor& tensor : tensors) {
    if (!valid(tensor)) throw InputError("tensor '{}' has an impossible shape or scheme", tensor.name);
  }
  int covered = 0;
  for (const Block& block : blocks) {
    if (block.begin != covered || !within(block.end, covered + 1, static_cast<int>(nodes.size()))) {
      throw InputError("block '{}' does not follow the one before", block.name);
    }
    validate_block(*this, block);
    covered = block.end;
  }
  if (nodes.empty() || covered != static_cast<int>(nodes.size())) throw InputError("the graph is incomplete");
}

}  // namespace assay
