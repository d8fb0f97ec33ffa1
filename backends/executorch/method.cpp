#include "assay/backends/executorch/method.h"

#include <algorithm>
#include <limits>
#include <map>

#include "assay/runtime/platform/mapping.h"

namespace assay::pte {
namespace {

// XNNPACK reads a little past the end of its inputs, so each tensor is followed by at least this much.
constexpr std::size_t alignment = 64;

constexpr std::size_t forever = std::numeric_limits<std::size_t>::max();

Slot slot_of(Method& /*method*/, Slot slot) { return slot; }
Slot slot_of(Method& method, int number) { return method.add(std::int64_t{number}); }
Slot slot_of(Method& method, auto scalar) { return method.add(scalar); }

std::uint64_t padded_bytes(Element element, const Shape& shape) {
  std::uint64_t bytes = 1;
  if (element == Element::bf16) bytes = 2;
  if (element == Element::fp32) bytes = 4;
  if (element == Element::int64 || element == Element::fp64) bytes = 8;
  for (const int size : shape) bytes *= size;
  return round_up(bytes, alignment) + alignment;
}

struct Lifetime {
  std::size_t first_call = 0;
  std::size_t last_call = 0;
};

std::map<Slot, Lifetime> lifetimes_in_arena(const Method& method) {
  std::map<Slot, Lifetime> lifetimes;
  for (std::size_t index = 0; index < method.calls.size(); ++index) {
    for (const Slot slot : method.calls[index].arguments) {
      const auto* tensor = std::get_if<TensorValue>(&method.values[static_cast<int>(slot)]);
      if (tensor != nullptr && tensor->home == Home::state) lifetimes[slot] = {0, forever};
      if (tensor != nullptr && tensor->home == Home::temporary) {
        lifetimes.try_emplace(slot, index).first->second.last_call = index;
      }
    }
  }
  for (const Slot slot : method.outputs) lifetimes.at(slot).last_call = forever;
  return lifetimes;
}

}  // namespace

const TensorValue& Method::tensor(Slot slot) const {
  return std::get<TensorValue>(values[static_cast<int>(slot)]);
}

Shape Method::bound(Shape shape) const {
  std::ranges::replace(shape, each_token, longest_call);
  return shape;
}

void Method::call(std::string kernel, std::initializer_list<Argument> arguments) {
  Call& made = calls.emplace_back(Call{.kernel = std::move(kernel)});
  for (const Argument& argument : arguments) {
    made.arguments.push_back(std::visit([&](auto given) { return slot_of(*this, given); }, argument));
  }
}

Slot Method::integer_from(std::string kernel, std::initializer_list<Argument> arguments) {
  call(std::move(kernel), arguments);
  return calls.back().arguments.emplace_back(add(std::int64_t{0}));
}

Slot Method::tensor_from(std::string kernel, std::initializer_list<Argument> arguments, Shape shape,
                         Element element) {
  call(std::move(kernel), arguments);
  const Slot result = add(TensorValue{element, std::move(shape)});
  // It is both the `out` argument and what the kernel returns.
  calls.back().arguments.insert(calls.back().arguments.end(), 2, result);
  return result;
}

void Method::plan_memory() {
  struct Taken {
    std::uint64_t end;
    Lifetime lifetime;
  };
  std::multimap<std::uint64_t, Taken> taken;  // By offset.
  for (const auto& [slot, lifetime] : lifetimes_in_arena(*this)) {
    auto& placed = std::get<TensorValue>(values[static_cast<int>(slot)]);
    const std::uint64_t bytes = padded_bytes(placed.element, bound(placed.shape));
    for (const auto& [offset, other] : taken) {
      const bool coexist =
          other.lifetime.first_call <= lifetime.last_call && lifetime.first_call <= other.lifetime.last_call;
      if (coexist && offset < placed.offset + bytes) placed.offset = std::max(placed.offset, other.end);
    }
    taken.emplace(placed.offset, Taken{placed.offset + bytes, lifetime});
    arena_bytes = std::max(arena_bytes, placed.offset + bytes);
  }
}

}  // namespace assay::pte
