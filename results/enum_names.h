#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string_view>

namespace assay {

/// The names of an enumeration's values, in their order.
template <class Enum, std::size_t count>
struct EnumNames {
  std::string_view what;
  std::array<std::string_view, count> names;

  std::string_view operator[](Enum value) const { return names.at(static_cast<std::size_t>(value)); }

  Enum parse(std::string_view name) const {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      throw std::invalid_argument(
          fmt::format("unknown {} '{}'; choose from {}", what, name, fmt::join(names, ", ")));
    }
    return static_cast<Enum>(found - names.begin());
  }
};

}  // namespace assay
