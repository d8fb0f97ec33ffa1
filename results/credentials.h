#pragma once

#include <string>
#include <string_view>

// CI checks out with a token in the remote's URL, and logs, databases and reports get shared.
namespace assay {

/// The URL, less its user name, password and query. Anything else is kept as it is.
std::string without_credentials(std::string url);

/// The same for each URL in a text, where white space ends one.
std::string without_credentials_in(std::string_view text);

}  // namespace assay
