#pragma once

#include <fmt/core.h>

#include <stdexcept>

namespace assay {

/// Something the user gave is wrong: a flag, a file, a recipe. Commands exit with status 2 on any
/// std::invalid_argument, and with 3 on other exceptions, which mean that the machine failed.
class InputError : public std::invalid_argument {
 public:
  template <class... Args>
  explicit InputError(fmt::format_string<Args...> message, Args&&... args)
      : std::invalid_argument(fmt::format(message, std::forward<Args>(args)...)) {}
};

}  // namespace assay
