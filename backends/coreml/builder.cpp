#include "assay/backends/coreml/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <numeric>
#include <stdexcept>

namespace assay::mil {
namespace {

int rank_of(const Value& value) { return static_cast<int>(value.shape.size()); }

bool is_fixed(const Shape& shape) { return std::ranges::count(shape, flexible) == 0; }

int product(const Shape& shape) { return std::reduce(shape.begin(), shape.end(), 1, std::multiplies()); }

Shape broadcast(Shape longer, Shape shorter) {
  if (longer.size() < shorter.size()) longer.swap(shorter);
  std::transform(shorter.rbegin(), shorter.rend(), longer.rbegin(), longer.rbegin(),
                 [](int one, int other) { return one == 1 ? other : one; });
  return longer;
}

Shape with_last(Shape shape, int size) {
  shape.back() = size;
  return shape;
}

}  // namespace

Constant text_constant(std::string text) { return {.element = Element::text, .bytes = std::move(text)}; }

Constant int_constant(int number) { return {.element = Element::int32, .numbers = {number}}; }

Constant byte_constant(Element element, int number) {
  return {.element = element, .bytes = {static_cast<char>(number)}};
}

void Builder::name_after(std::string_view node) {
  prefix_ = fmt::format("{}_", node);
  std::ranges::replace_if(prefix_, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
}

Value Builder::emit(Operation operation) {
  if (!ios_.has(operation.type)) {
    throw std::logic_error(fmt::format("iOS {} has no operation {}", ios_.version, operation.type));
  }
  operation.result.name = fmt::format("{}{}_{}", prefix_, operation.type, function_.operations.size());
  return function_.operations.emplace_back(std::move(operation)).result;
}

Value Builder::emit(const std::string& type, const Inputs& inputs, Element element, const Shape& shape) {
  Operation operation{type, {.element = element, .shape = shape}};
  for (const auto& [parameter, value] : inputs) operation.inputs[parameter] = {value.name};
  return emit(std::move(operation));
}

Value Builder::input(const std::string& name, Element element, const Shape& shape) {
  return function_.inputs.emplace_back(Value{name, element, shape});
}

Value Builder::state(const std::string& name, const Shape& shape) {
  return function_.states.emplace_back(Value{name, Element::fp16, shape});
}

void Builder::output(const std::string& name, const Value& value, Element element) {
  // An operation of its own, so that it can take the name: others may have read `value` by now.
  value.element == element ? unary("identity", value) : cast(value, element);
  Value& result = function_.operations.back().result;
  result.name = name;
  function_.outputs.push_back(result);
}

Value Builder::constant(const Constant& constant) {
  const auto [entry, is_new] = constants_.try_emplace(constant);
  if (is_new) {
    entry->second = emit({.type = "const",
                          .result = {.element = constant.element, .shape = constant.shape},
                          .attributes = {{"val", constant}}});
  }
  return entry->second;
}

Value Builder::half(float number) {
  Constant stored{.bytes = std::string(size_of(DType::fp16), '\0')};
  narrow(DType::fp16, {&number, 1}, reinterpret_cast<std::byte*>(stored.bytes.data()));
  return constant(stored);
}

Value Builder::integers(const std::vector<int>& numbers) {
  return constant({Element::int32, {static_cast<int>(numbers.size())}, numbers});
}

Value Builder::element_name(Element element) {
  static const std::map<Element, std::string> names{{Element::fp16, "fp16"},
                                                    {Element::fp32, "fp32"},
                                                    {Element::int8, "int8"},
                                                    {Element::uint8, "uint8"},
                                                    {Element::int32, "int32"}};
  return constant(text_constant(names.at(element)));
}

Value Builder::expand(const Constant& codes, Constant scales) {
  const Value result{.shape = codes.shape};
  if (const std::string type = "constexpr_blockwise_shift_scale"; ios_.has(type)) {
    return emit({.type = type, .result = result, .literals = {{"data", codes}, {"scale", scales}}});
  }
  // The older operation has one scale a row, and takes attributes where the newer takes inputs.
  scales.shape.pop_back();
  return emit({.type = "constexpr_affine_dequantize",
               .result = result,
               .attributes = {{"quantized_data", codes},
                              {"zero_point", byte_constant(codes.element, 0)},
                              {"scale", scales},
                              {"axis", int_constant(0)}}});
}

Value Builder::unary(const std::string& type, const Value& x) {
  return emit(type, {{"x", x}}, x.element, x.shape);
}

Value Builder::binary(const std::string& type, const Value& x, const Value& y) {
  return emit(type, {{"x", x}, {"y", y}}, x.element, broadcast(x.shape, y.shape));
}

Value Builder::compare(const std::string& type, const Value& x, const Value& y, Element element) {
  return cast(emit(type, {{"x", x}, {"y", y}}, Element::boolean, broadcast(x.shape, y.shape)), element);
}

Value Builder::reduce(const std::string& type, const Value& x) {
  return emit(type, {{"x", x}, {"axes", integers({-1})}, {"keep_dims", flag(true)}}, x.element,
              with_last(x.shape, 1));
}

Value Builder::softmax(const Value& x) {
  return emit("softmax", {{"x", x}, {"axis", integer(-1)}}, x.element, x.shape);
}

Value Builder::linear(const Value& x, const Value& weight, const Value& bias) {
  return emit("linear", {{"x", x}, {"weight", weight}, {"bias", bias}}, x.element,
              with_last(x.shape, weight.shape[0]));
}

Value Builder::rsqrt(const Value& x, float epsilon) {
  return emit("rsqrt", {{"x", x}, {"epsilon", half(epsilon)}}, x.element, x.shape);
}

Value Builder::matmul(const Value& x, const Value& y, bool transpose_y) {
  return emit("matmul",
              {{"x", x}, {"y", y}, {"transpose_x", flag(false)}, {"transpose_y", flag(transpose_y)}},
              x.element, with_last(x.shape, y.shape[rank_of(y) - (transpose_y ? 2 : 1)]));
}

Value Builder::cast(const Value& x, Element element) {
  if (x.element == element) return x;
  return emit("cast", {{"x", x}, {"dtype", element_name(element)}}, element, x.shape);
}

Value Builder::round_to_codes(const Value& x, float scale, const Constant& zero_point) {
  const Value step = half(scale);
  const Value zero = constant(zero_point);
  const Value codes = emit(
      "quantize",
      {{"input", x}, {"scale", step}, {"zero_point", zero}, {"output_dtype", element_name(zero.element)}},
      zero.element, x.shape);
  return emit("dequantize", {{"input", codes}, {"scale", step}, {"zero_point", zero}}, x.element, x.shape);
}

Value Builder::shape_of(const Value& x) {
  return is_fixed(x.shape) ? integers(x.shape) : emit("shape", {{"x", x}}, Element::int32, {rank_of(x)});
}

Value Builder::reshape(const Value& x, const Shape& shape) {
  Shape result = shape;
  if (is_fixed(x.shape)) std::ranges::replace(result, flexible, product(x.shape) / std::abs(product(shape)));
  if (result == x.shape) return x;
  return emit("reshape", {{"x", x}, {"shape", integers(result)}}, x.element, result);
}

Value Builder::transpose(const Value& x, const std::vector<int>& order) {
  Shape shape;
  for (const int axis : order) shape.push_back(x.shape[axis]);
  return emit("transpose", {{"x", x}, {"perm", integers(order)}}, x.element, shape);
}

Value Builder::tile(const Value& x, const std::vector<int>& repeats) {
  Shape shape = x.shape;
  std::ranges::transform(shape, repeats, shape.begin(),
                         [](int size, int times) { return size == flexible ? flexible : size * times; });
  return emit("tile", {{"x", x}, {"reps", integers(repeats)}}, x.element, shape);
}

Value Builder::concat(const std::vector<Value>& values, int axis) {
  Operation operation{
      "concat", values[0], {{"axis", {integer(axis).name}}, {"interleave", {flag(false).name}}}};
  Shape sizes;
  for (const Value& value : values) {
    operation.inputs["values"].push_back(value.name);
    sizes.push_back(value.shape[axis]);
  }
  operation.result.shape[axis] = is_fixed(sizes) ? std::reduce(sizes.begin(), sizes.end()) : flexible;
  return emit(std::move(operation));
}

Value Builder::gather(const Value& x, const Value& indices, int axis) {
  Inputs inputs{{"x", x}, {"indices", indices}, {"axis", integer(axis)}};
  if (ios_.has("gather.batch_dims")) inputs["batch_dims"] = integer(0);
  if (ios_.has("gather.validate_indices")) inputs["validate_indices"] = flag(false);
  Shape shape = x.shape;
  shape[axis] = indices.shape[0];
  return emit("gather", inputs, x.element, shape);
}

Value Builder::slice(const Value& x, const Value& begin, const Value& size, const Shape& shape) {
  return emit("slice_by_size", {{"x", x}, {"begin", begin}, {"size", size}}, x.element, shape);
}

Value Builder::update_state(const Value& state, const Value& part, const Value& begin, const Value& end) {
  const auto read = [&] { return emit("read_state", {{"input", state}}, state.element, state.shape); };
  const Value unmasked = constant({Element::boolean, {rank_of(state)}, std::vector<int>(rank_of(state), 0)});
  const Value updated = emit("slice_update",
                             {{"x", read()},
                              {"update", part},
                              {"begin", begin},
                              {"end", end},
                              {"stride", integers(std::vector<int>(rank_of(state), 1))},
                              {"begin_mask", unmasked},
                              {"end_mask", unmasked},
                              {"squeeze_mask", unmasked}},
                             state.element, state.shape);
  emit("write_state", {{"input", state}, {"data", updated}}, state.element, {});
  return read();
}

}  // namespace assay::mil
