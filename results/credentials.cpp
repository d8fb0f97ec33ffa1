#include "assay/results/credentials.h"

namespace assay {

std::string without_credentials(std::string url) {
  const std::size_t scheme = url.find("://");
  if (scheme == std::string::npos) return url;
  const std::size_t host = scheme + 3;
  // A password may hold a slash, or an @ of its own.
  if (const std::size_t at = url.rfind('@'); at != std::string::npos && at >= host)
    url.erase(host, at + 1 - host);
  return url.substr(0, url.find('?'));
}

std::string without_credentials_in(std::string_view text) {
  std::string kept;
  for (std::size_t at = 0; (at = text.find("://")) != std::string_view::npos;) {
    const std::string_view url = text.substr(at, text.find_first_of(" \t\r\n", at) - at);
    kept.append(text.substr(0, at)).append(without_credentials(std::string(url)));
    text.remove_prefix(at + url.size());
  }
  return kept.append(text);
}

}  // namespace assay
