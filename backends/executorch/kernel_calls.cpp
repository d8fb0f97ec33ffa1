#include "assay/backends/executorch/kernel_calls.h"

#include <fmt/core.h>

namespace assay::pte {
namespace {

constexpr int token_axis = 1;

// Attention's arguments, by name.
constexpr None no_mask;
constexpr double no_dropout = 0;
constexpr bool causal = true;
constexpr None usual_scale;
constexpr bool heads_before_tokens = false;

int argument(Element element) { return static_cast<int>(element); }

Slot add_input(Method& method, Shape shape) {
  return method.inputs.emplace_back(method.add(TensorValue{Element::int64, std::move(shape), Home::caller}));
}

}  // namespace

KernelCalls::KernelCalls(const Graph& graph, int context, Method& method, Storage& storage)
    : graph_(graph),
      context_(context),
      method_(method),
      storage_(storage),
      ids_(add_input(method, {1, each_token})),
      start_(graph.kv == KvMode::off
                 ? method.add(std::int64_t{0})
                 : method.integer_from("aten::_local_scalar_dense", {add_input(method, {1})})),
      end_(method.integer_from("executorch_prim::add.Scalar",
                               {start_, method.integer_from("aten::sym_size.int", {ids_, token_axis})})) {}

Slot KernelCalls::embedding(int table) {
  const Tensor& stored = graph_.tensors[table];
  const int bits = stored.scheme.bits;
  const Shape result{1, each_token, stored.columns};
  if (!stored.scheme.quantized()) {
    const Slot weights = method_.add(storage_.weights(table, Element::fp32, {stored.rows, stored.columns}));
    return method_.tensor_from("aten::embedding.out", {weights, ids_, -1, false, false}, result);
  }
  const Slot codes = method_.add(storage_.weights(table, bits == 8 ? Element::int8 : Element::uint8,
                                                  {stored.rows, stored.columns * bits / 8}));
  const Slot scales = method_.add(storage_.scales(table));
  const int zero = stored.scheme.zero_code();
  const std::string width = bits == 8 ? "byte" : fmt::format("{}bit", bits);
  const Slot rows =
      method_.tensor_from(fmt::format("quantized_decomposed::embedding_{}.dtype_out", width),
                          {codes, scales, None{}, -zero, zero - 1, ids_, argument(Element::fp32)}, result);
  // That kernel reads a byte's high half first, and XNNPACK its low half. So a tied table serves both.
  return bits == 4 ? swap_neighbours(rows) : rows;
}

Slot KernelCalls::swap_neighbours(Slot x) {
  const int width = shape(x).back();
  std::vector<std::int64_t> order(width);
  for (int i = 0; i < width; ++i) order[i] = i ^ 1;
  const Slot indices =
      method_.add(storage_.constant(std::as_bytes(std::span(order)), Element::int64, {width}));
  return method_.tensor_from("aten::index_select.out", {x, 2, indices}, shape(x));
}

std::pair<Slot, Slot> KernelCalls::turns(int frequencies) {
  const int pairs = graph_.tensors[frequencies].columns;
  const Shape result{each_token, pairs};
  const Slot positions = method_.tensor_from("aten::arange.start_out", {start_, end_, 1}, {each_token});
  const Slot column = method_.tensor_from("aten::unsqueeze_copy.out", {positions, 1}, {each_token, 1});
  const Slot row = method_.add(storage_.weights(frequencies, Element::fp32, {1, pairs}));
  const Slot angles = method_.tensor_from("aten::mul.out", {column, row}, result);
  return {method_.tensor_from("aten::cos.out", {angles}, result),
          method_.tensor_from("aten::sin.out", {angles}, result)};
}

Slot KernelCalls::last_token(Slot x) {
  Shape result = shape(x);
  result[token_axis] = 1;
  return method_.tensor_from("aten::slice_copy.Tensor_out", {x, token_axis, -1, None{}, 1}, result);
}

Slot KernelCalls::attention(Slot q, Slot k, Slot v) {
  const Slot position = shape(q)[token_axis] == each_token
                            ? start_
                            : method_.integer_from("executorch_prim::add.Scalar", {end_, -1});
  if (graph_.kv == KvMode::int8) {
    const Quantized queries = quantize(q);
    const Quantized keys = cached(quantize(k));
    const Quantized values = cached(quantize(v));
    return method_.tensor_from("llama::custom_quantized_sdpa.out",
                               {queries.codes, keys.codes, values.codes, position, no_mask, no_dropout,
                                causal, usual_scale, queries.zero_points, queries.scales, keys.zero_points,
                                keys.scales, values.zero_points, values.scales, heads_before_tokens},
                               shape(q));
  }
  if (graph_.kv == KvMode::cache) {
    k = cached(k);
    v = cached(v);
  }
  return method_.tensor_from("llama::custom_sdpa.out",
                             {q, k, v, position, no_mask, no_dropout, causal, usual_scale}, shape(q));
}

KernelCalls::Quantized KernelCalls::quantize(Slot x) {
  Shape by_head = shape(x);
  by_head.back() = 1;
  const Slot scales = method_.add(TensorValue{Element::fp64, by_head});
  const Slot zero_points = method_.add(TensorValue{Element::int64, by_head});
  method_.call(
      "quantized_decomposed::choose_qparams_per_token_asymmetric.out",
      {x, argument(Element::int8), scales, zero_points, method_.add(std::vector{scales, zero_points})});
  const auto narrowed = [&](Slot wide, Element element) {
    return method_.tensor_from("aten::_to_copy.out", {wide, false, None{}}, by_head, element);
  };
  return {method_.tensor_from("quantized_decomposed::quantize_per_token.out",
                              {x, scales, zero_points, -128, 127, argument(Element::int8)}, shape(x),
                              Element::int8),
          narrowed(zero_points, Element::int8), narrowed(scales, Element::fp32)};
}

Slot KernelCalls::cached(Slot x) {
  TensorValue whole{method_.tensor(x).element, shape(x), Home::state};
  whole.shape[token_axis] = context_;
  const Slot cache = method_.add(whole);
  // It works in place, and leaves its result unwritten.
  method_.tensor_from("llama::update_cache.out", {x, cache, start_}, {1});
  return cache;
}

KernelCalls::Quantized KernelCalls::cached(const Quantized& x) {
  return {cached(x.codes), cached(x.zero_points), cached(x.scales)};
}

}  // namespace assay::pte
