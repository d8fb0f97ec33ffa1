#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace assay::pte {

/// With ExecuTorch's numbers, which kernels also take as arguments.
enum class Element : std::int8_t { uint8 = 0, int8 = 1, int64 = 4, fp32 = 6, fp64 = 7, bf16 = 15 };

using Shape = std::vector<int>;

/// In a shape, the number of tokens in the call.
constexpr int each_token = 0;

/// A value's place in its method.
enum class Slot : std::int32_t {};

enum class Home : std::uint8_t {
  caller,     ///< An input.
  constant,   ///< In the file.
  temporary,  ///< In the arena, from its first use to its last.
  state       ///< In the arena, from call to call.
};

struct TensorValue {
  Element element = Element::fp32;
  Shape shape;
  Home home = Home::temporary;
  std::uint64_t offset = 0;  ///< Within the weights or the arena.
};

struct None {};

using Value = std::variant<None, std::int64_t, bool, double, std::string, TensorValue, std::vector<Slot>>;

struct Call {
  std::string kernel;  ///< Such as "aten::sin.out". Empty for a call of the delegate.
  std::string graph;   ///< What the delegate runs.
  std::vector<Slot> arguments;
};

/// One entry point of an ExecuTorch program: values, and calls that run in order.
struct Method {
  using Argument = std::variant<Slot, None, int, bool, double>;

  std::string name;
  int longest_call = 1;  ///< The bound of each_token.
  std::vector<Value> values;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Call> calls;
  std::uint64_t arena_bytes = 0;

  template <class Content>
  Slot add(Content content) {
    values.emplace_back(std::move(content));
    return static_cast<Slot>(values.size() - 1);
  }

  /// Valid until the next value is added.
  const TensorValue& tensor(Slot slot) const;

  /// The shape that the longest call gives.
  Shape bound(Shape shape) const;

  /// Calls a kernel. Its last argument receives what it returns.
  void call(std::string kernel, std::initializer_list<Argument> arguments);

  /// Calls a kernel that returns an integer.
  Slot integer_from(std::string kernel, std::initializer_list<Argument> arguments);

  /// Calls a kernel that fills a new temporary.
  Slot tensor_from(std::string kernel, std::initializer_list<Argument> arguments, Shape shape,
                   Element element = Element::fp32);

  /// Places the state and the temporaries in the arena, once every call has been made.
  void plan_memory();
};

}  // namespace assay::pte
