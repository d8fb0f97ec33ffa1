#pragma once

#include <map>
#include <string>
#include <vector>

#include "assay/backends/coreml/function.h"
#include "assay/backends/coreml/ios.h"

namespace assay::mil {

Constant text_constant(std::string text);
Constant int_constant(int number);
Constant byte_constant(Element element, int number);

/// Adds operations to a function, and works out their shapes. It writes each default too: Apple's compiler
/// needs some that its documentation calls optional. An operation that the target lacks is a logic_error.
class Builder {
 public:
  Builder(const Ios& ios, int longest) : ios_(ios), function_{.longest = longest} {}

  const Ios& ios() const { return ios_; }
  Function finish() && { return std::move(function_); }

  /// Starts the names of the values that follow, so that Xcode's reports can be read.
  void name_after(std::string_view node);

  Value input(const std::string& name, Element element, const Shape& shape);
  Value state(const std::string& name, const Shape& shape);
  void output(const std::string& name, const Value& value, Element element);

  /// Equal constants are one value.
  Value constant(const Constant& constant);
  Value half(float number);
  Value integers(const std::vector<int>& numbers);

  /// Weights that Core ML expands when it needs them: scale * code, with a scale for each row or block.
  Value expand(const Constant& codes, Constant scales);

  Value unary(const std::string& type, const Value& x);
  Value binary(const std::string& type, const Value& x, const Value& y);
  Value add(const Value& x, const Value& y) { return binary("add", x, y); }
  Value mul(const Value& x, const Value& y) { return binary("mul", x, y); }

  /// 1 where the comparison holds and 0 elsewhere.
  Value compare(const std::string& type, const Value& x, const Value& y, Element element);

  /// These three work along the last axis, and keep it.
  Value reduce(const std::string& type, const Value& x);
  Value softmax(const Value& x);
  Value linear(const Value& x, const Value& weight, const Value& bias);

  Value rsqrt(const Value& x, float epsilon);
  Value matmul(const Value& x, const Value& y, bool transpose_y);
  Value cast(const Value& x, Element element);

  /// Rounds to scale * (code - zero_point), for codes of the zero point's type.
  Value round_to_codes(const Value& x, float scale, const Constant& zero_point);

  Value shape_of(const Value& x);
  Value reshape(const Value& x, const Shape& shape);
  Value transpose(const Value& x, const std::vector<int>& order);
  Value tile(const Value& x, const std::vector<int>& repeats);
  Value concat(const std::vector<Value>& values, int axis);
  Value gather(const Value& x, const Value& indices, int axis);

  /// `shape` is what is known of `size` at export.
  Value slice(const Value& x, const Value& begin, const Value& size, const Shape& shape);

  /// Overwrites part of a state, and gives the whole.
  Value update_state(const Value& state, const Value& part, const Value& begin, const Value& end);

 private:
  using Inputs = std::map<std::string, Value>;

  Value emit(Operation operation);
  Value emit(const std::string& type, const Inputs& inputs, Element element, const Shape& shape);
  Value integer(int number) { return constant(int_constant(number)); }
  Value flag(bool value) { return constant({.element = Element::boolean, .numbers = {value}}); }
  Value element_name(Element element);

  const Ios& ios_;
  Function function_;
  std::string prefix_;
  std::map<Constant, Value> constants_;
};

}  // namespace assay::mil
