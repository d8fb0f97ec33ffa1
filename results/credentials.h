#pragma once

#include <string>
#include <string_view>

namespace assay {

/// The text, less the user name, password and query of each URL in it. CI checks out with a token in the
/// remote's URL, and logs, databases and reports get shared.
std::string without_credentials(std::string_view text);

}  // namespace assay
