#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace assay {

struct Limits {
  std::uint64_t memory_bytes =
      0;                  ///< Of anonymous memory, with its children's. 0 allows most of the machine's.
  double seconds = 1800;  ///< For each request to be answered.

  bool operator==(const Limits&) const = default;
};

/// A process to start.
struct Launch {
  std::vector<std::string> command;  ///< A first word without a slash is looked for in PATH.
  std::filesystem::path directory;   ///< Empty for the current one.
  Limits limits;
};

}  // namespace assay
