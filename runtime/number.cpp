#include "assay/runtime/number.h"

#include <charconv>

#include "assay/runtime/error.h"

namespace assay {

int parse_number(std::string_view what, std::string_view text, int lowest, int highest) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < lowest || number > highest) {
    throw InputError("{} '{}' is not a whole number from {} to {}", what, text, lowest, highest);
  }
  return number;
}

}  // namespace assay
