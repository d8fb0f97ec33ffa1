#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

namespace assay {

/// A Python object as a pickle describes it. Calls are recorded, never made.
struct Pickled {
  enum class Kind : std::uint8_t {
    none,
    boolean,     ///< `integer`
    integer,     ///< `integer`
    real,        ///< `real`
    text,        ///< `text`; also bytes
    sequence,    ///< `items`: a tuple, list or set
    dict,        ///< `items`: key, value, key, value...
    global,      ///< `text`: the name of a class or function, without its module
    call,        ///< `text` names the callee and `arguments` is its tuple. A mapping's entries are in `items`
    persistent,  ///< `arguments` identifies something kept outside the pickle
  };

  Kind kind = Kind::none;
  std::int64_t integer = 0;
  double real = 0;
  std::string_view text;
  const Pickled* arguments = nullptr;
  std::vector<const Pickled*> items;
};

/// The objects of a pickle of protocol 2 to 5. They may form cycles; reading and freeing them never recurses.
class Pickle {
 public:
  static constexpr std::size_t max_bytes = std::size_t{16} << 20;
  static constexpr std::size_t max_instructions = 500'000;  ///< A tensor takes about 35.

  /// `bytes` must outlive this. Throws InputError, naming `origin`, when they are damaged or past a limit.
  Pickle(std::string_view bytes, std::string_view origin);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Pickled& root() const { return *root_; }

 private:
  std::deque<Pickled> objects_;
  const Pickled* root_;
};

}  // namespace assay
