#include "assay/exporters/checkpoint/pickle.h"

#include <bit>
#include <cstring>
#include <map>

#include "assay/runtime/error.h"

namespace assay {
namespace {

using Kind = Pickled::Kind;

// The names are those of Python's pickletools.
enum class Opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  empty_set = 0x8f,
  additems = 0x90,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
};

/// The pickle's stack machine, which here only builds descriptions.
class Reader {
 public:
  Reader(std::string_view bytes, std::string_view origin, std::deque<Pickled>& objects)
      : rest_(bytes), origin_(origin), objects_(objects) {}

  const Pickled* run() {
    for (std::size_t count = 0; count < Pickle::max_instructions; ++count) {
      const auto opcode = static_cast<Opcode>(take_unsigned(1));
      if (opcode == Opcode::stop) return pop();
      step(opcode);
    }
    throw InputError("{}: the pickle has more than {} instructions", origin_, Pickle::max_instructions);
  }

 private:
  void step(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case proto:
        take(1);
        return;
      case frame:
        take(8);
        return;
      case mark:
        return marks_.push_back(stack_.size());

      case none:
        return push({});
      case newtrue:
      case newfalse:
        return push({.kind = Kind::boolean, .integer = opcode == newtrue});
      case binint1:
        return push_integer(take_unsigned(1));
      case binint2:
        return push_integer(take_unsigned(2));
      case binint:
        return push_signed(4);
      case long1:
        return push_signed(take_unsigned(1));
      case binfloat:
        return push_real();
      case short_binunicode:
      case short_binbytes:
        return push({.kind = Kind::text, .text = take(take_unsigned(1))});
      case binunicode:
      case binbytes:
        return push({.kind = Kind::text, .text = take(take_unsigned(4))});

      case empty_dict:
        return push({.kind = Kind::dict});
      case empty_tuple:
      case empty_list:
      case empty_set:
        return push_sequence(0);
      case tuple1:
        return push_sequence(1);
      case tuple2:
        return push_sequence(2);
      case tuple3:
        return push_sequence(3);
      case tuple:
        return push_sequence(pop_mark());
      case append:
        return add_items(1);
      case setitem:
        return add_items(2);
      case appends:
      case setitems:
      case additems:
        return add_items(pop_mark());

      case global:
        take_line();
        return push({.kind = Kind::global, .text = take_line()});
      case stack_global:
        return push({.kind = Kind::global, .text = pop(2)[1]->text});
      case reduce:
      case newobj:
        return push_call();
      case binpersid:
        return push({.kind = Kind::persistent, .arguments = pop()});
      case build:
        pop();
        return;  // No attribute of an object matters to us.

      case memoize:
        return remember(memo_.size());
      case binput:
        return remember(take_unsigned(1));
      case long_binput:
        return remember(take_unsigned(4));
      case binget:
        return recall(take_unsigned(1));
      case long_binget:
        return recall(take_unsigned(4));
      default:
        throw damaged(fmt::format("it has the unsupported instruction {:#04x}", static_cast<int>(opcode)));
    }
  }

  InputError damaged(std::string_view cause) const {
    return InputError("{}: cannot read the pickle: {}", origin_, cause);
  }

  std::string_view take(std::size_t size) {
    if (size > rest_.size()) throw damaged("it ends early");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view take_line() {
    const std::string_view line = take(rest_.find('\n'));
    take(1);
    return line;
  }

  std::uint64_t take_unsigned(std::size_t size) {
    std::uint64_t value = 0;
    std::memcpy(&value, take(size).data(), size);
    return value;
  }

  void push(Pickled object) { stack_.push_back(&objects_.emplace_back(std::move(object))); }

  void push_integer(std::uint64_t bits) {
    push({.kind = Kind::integer, .integer = static_cast<std::int64_t>(bits)});
  }

  void push_signed(std::size_t size) {
    if (size > sizeof(std::int64_t)) {  // A seed, perhaps. No size or setting is so large.
      take(size);
      return push({});
    }
    const std::size_t spare_bits = (64 - 8 * size) % 64;
    push_integer(static_cast<std::int64_t>(take_unsigned(size) << spare_bits) >> spare_bits);
  }

  void push_real() {
    push({.kind = Kind::real, .real = std::bit_cast<double>(__builtin_bswap64(take_unsigned(8)))});
  }

  void push_sequence(std::size_t count) { push({.kind = Kind::sequence, .items = pop(count)}); }

  void push_call() {
    const std::vector<const Pickled*> call = pop(2);
    push({.kind = Kind::call, .text = call[0]->text, .arguments = call[1]});
  }

  void add_items(std::size_t count) {
    const std::vector<const Pickled*> items = pop(count);
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }

  Pickled* top() const {
    if (stack_.empty()) throw damaged("it uses an object that is not there");
    return stack_.back();
  }

  const Pickled* pop() { return pop(1).front(); }

  std::vector<const Pickled*> pop(std::size_t count) {
    if (count > stack_.size()) throw damaged("it uses an object that is not there");
    std::vector<const Pickled*> popped(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  /// The number of objects above the last mark.
  std::size_t pop_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) throw damaged("it uses a mark that is not there");
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void remember(std::uint64_t key) { memo_[key] = top(); }

  void recall(std::uint64_t key) {
    if (!memo_.contains(key)) throw damaged("it refers to an object that it never stored");
    stack_.push_back(memo_[key]);
  }

  std::string_view rest_;
  std::string_view origin_;
  std::deque<Pickled>& objects_;
  std::vector<Pickled*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, Pickled*> memo_;
};

}  // namespace

Pickle::Pickle(std::string_view bytes, std::string_view origin)
    : root_(Reader(bytes, origin, objects_).run()) {}

}  // namespace assay
