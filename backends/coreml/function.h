#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

// A function in MIL, the language of an ML Program, as plain data.
namespace assay::mil {

/// Numbered as in the model's file.
enum class Element : std::uint8_t {
  boolean = 1,
  text = 2,
  fp16 = 10,
  fp32 = 11,
  int8 = 21,
  int32 = 23,
  int4 = 25,
  uint8 = 31,
};

using Shape = std::vector<int>;

/// A dimension that follows the call.
constexpr int flexible = -1;

/// An input of the function, or what one operation gives.
struct Value {
  std::string name;
  Element element = Element::fp16;
  Shape shape;
};

/// A tensor that is known at export. Exactly one of the last three members holds it.
struct Constant {
  Element element = Element::fp16;
  Shape shape;
  std::vector<int> numbers;  ///< Booleans and int32.
  std::string bytes;         ///< Any other element.
  std::uint64_t blob = 0;    ///< Where the weight file describes it.

  auto operator<=>(const Constant&) const = default;
};

struct Operation {
  std::string type;
  Value result;                                            ///< Only write_state has no more than the name.
  std::map<std::string, std::vector<std::string>> inputs;  ///< Earlier values, by parameter.
  std::map<std::string, Constant> literals;                ///< Inputs that are given in place.
  std::map<std::string, Constant> attributes;
};

struct Function {
  std::vector<Value> inputs;
  std::vector<Value> states;
  std::vector<Value> outputs;
  std::vector<Operation> operations;
  int longest = 1;  ///< The most that an input's flexible dimension may be.
};

}  // namespace assay::mil
