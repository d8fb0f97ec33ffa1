// Which recipes ExecuTorch's kernels run.
#include <fmt/core.h>

#include <limits>
#include <numeric>

#include "assay/backends/executorch/executorch.h"
#include "assay/backends/xnnpack/xnnpack.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

constexpr int smallest_group = 32;

std::string refusal(std::string_view reason, std::string_view nearest) {
  return fmt::format("{}; the nearest that ExecuTorch runs is {}", reason, nearest);
}

[[noreturn]] void refuse(const Tensor& tensor, std::string_view reason, std::string_view nearest) {
  throw InputError("cannot write '{}' into a .pte: {}", tensor.name, refusal(reason, nearest));
}

std::string nearest_qmode(const Scheme& scheme, bool rounds_activations) {
  if (scheme.bits > 4) return rounds_activations ? "-qmode torchao:8da8w -G row" : "-qmode int8";
  return scheme.group > 0 ? fmt::format("-qmode 8da4w -G {}", scheme.group) : "-qmode 8da4w -G row";
}

std::optional<std::string> missing_lookup(int bits, int group) {
  if (bits == 0 || bits == 2 || bits == 4 || bits == 8) return std::nullopt;
  return refusal(fmt::format("ExecuTorch has no {}-bit embedding", bits),
                 bits > 4 ? "-E 8,0" : fmt::format("-E 4,{}", group));
}

/// The kernels take no short last group, and no row that ends within a byte.
void fit_rows(Tensor& tensor, bool is_table) {
  Scheme& scheme = tensor.scheme;
  if (tensor.columns * scheme.bits % 8 != 0) {
    refuse(tensor, fmt::format("its rows of {} end within a byte", tensor.columns),
           is_table ? "-E 8,0" : nearest_qmode({.bits = 8}, scheme.activation_bits > 0));
  }
  if (scheme.group == 0) return;
  scheme.group = std::gcd(scheme.group, tensor.columns);
  if (scheme.group < smallest_group) {
    refuse(tensor, fmt::format("no group size divides its rows of {}", tensor.columns),
           is_table ? "-E 8,0" : "-G row");
  }
}

void check_matrix(const Tensor& tensor, bool is_table) {
  const Scheme& scheme = tensor.scheme;
  if (!scheme.quantized() || !xnnpack_missing_kernel(scheme)) return;
  if (is_table) refuse(tensor, "it is also the head, and " + *xnnpack_missing_kernel(scheme), "-E 8,0");
  refuse(tensor, *xnnpack_missing_kernel(scheme), "4 bits, or 8 bits by the row");
}

void check_cache(const Node& keys, const Recipe& recipe) {
  // The kernel that fills a cache counts its bytes in 32 bits.
  const int longest = std::numeric_limits<int>::max() / (keys.width * (recipe.kv == KvMode::cache ? 4 : 1));
  if (recipe.kv != KvMode::off && recipe.max_context > longest) {
    throw InputError("{}", refusal("a layer's keys would take over 2 GiB",
                                   fmt::format("--max_context_length {}", longest)));
  }
}

}  // namespace

std::optional<std::string> executorch_unsupported(const Recipe& recipe) {
  const Scheme scheme = recipe.linear_scheme();
  if (recipe.static_bits() > 0) {
    return refusal("a .pte takes no static activations", nearest_qmode(scheme, true));
  }
  if (const auto reason = xnnpack_missing_kernel(scheme)) {
    return refusal(*reason, nearest_qmode(scheme, scheme.activation_bits > 0));
  }
  if (auto reason = missing_lookup(recipe.embedding_bits, recipe.embedding_group)) return reason;
  if (recipe.dtype != DType::fp32) return refusal("a .pte keeps its floats in fp32", "-d fp32");
  if (recipe.kv == KvMode::int8_static) {
    return refusal("ExecuTorch's attention takes no scales by channel", "--quantize_kv_cache");
  }
  if (recipe.kv == KvMode::off && !recipe.dynamic_shapes) {
    return refusal("ExecuTorch's runner does not pad a sequence to a static shape",
                   "-kv --disable_dynamic_shape");
  }
  return std::nullopt;
}

void fit_to_executorch(Graph& graph, const Recipe& recipe) {
  const int table = graph.nodes.front().tensors[0];
  if (const auto reason =
          missing_lookup(graph.tensors[table].scheme.bits, graph.tensors[table].scheme.group)) {
    throw InputError("{}", *reason);
  }
  for (const Node& node : graph.nodes) {
    if (node.op == Op::attention) check_cache(graph.nodes[node.inputs[1]], recipe);
    if (node.op != Op::linear && node.op != Op::embedding) continue;
    Tensor& tensor = graph.tensors[node.tensors[0]];
    fit_rows(tensor, node.tensors[0] == table);
    if (node.op == Op::linear) check_matrix(tensor, node.tensors[0] == table);
  }
}

}  // namespace assay
