#include "assay/harness/matrix/name_filter.h"

#include <regex>

#include "assay/runtime/error.h"

namespace assay {

NameFilter name_filter(const std::string& pattern) {
  // The standard library's matcher recurses on the pattern, so a huge one would overflow the stack.
  constexpr std::size_t max_length = 8192;
  if (pattern.size() > max_length) throw InputError("--filter is longer than {} characters", max_length);
  try {
    return [regex = std::regex(pattern)](const std::string& name) { return std::regex_search(name, regex); };
  } catch (const std::regex_error& error) {
    throw InputError("--filter {} is not a regular expression: {}", pattern, error.what());
  }
}

}  // namespace assay
