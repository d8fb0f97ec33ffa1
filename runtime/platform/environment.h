#pragma once

#include <cstdlib>
#include <string>

namespace assay {

/// An environment variable's value. One that is empty counts as unset, as it does in a CI job's settings.
inline std::string environment(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

}  // namespace assay
