#include "assay/results/credentials.h"

namespace assay {

std::string without_credentials(std::string_view text) {
  constexpr std::string_view mark = "://";
  std::string kept;
  for (std::size_t at = 0; (at = text.find(mark)) != std::string_view::npos;) {
    kept += text.substr(0, at + mark.size());
    text.remove_prefix(at + mark.size());
    std::string_view address = text.substr(0, text.find_first_of(" \t\r\n"));
    text.remove_prefix(address.size());
    // A password may hold a slash, or an @ of its own.
    if (const std::size_t last = address.rfind('@'); last != std::string_view::npos)
      address.remove_prefix(last + 1);
    kept += address.substr(0, address.find('?'));
  }
  return kept.append(text);
}

}  // namespace assay
