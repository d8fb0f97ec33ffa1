#pragma once

#include <functional>
#include <string>

namespace assay {

using NameFilter = std::function<bool(const std::string& name)>;

/// Accepts the names in which a regular expression is found. Throws InputError when it is not one.
NameFilter name_filter(const std::string& pattern);

}  // namespace assay
