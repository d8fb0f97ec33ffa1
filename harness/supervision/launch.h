#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace assay {

struct Limits {
  std::uint64_t memory_bytes =
      0;                  ///< Of anonymous memory, with its children's. 0 allows most of the machine's.
  double seconds = 1800;  ///< For each request to be answered.

  bool operator==(const Limits&) const = default;
};

class FarEnd;

/// A process to start.
struct Launch {
  std::vector<std::string> command;  ///< A first word without a slash is looked for in PATH.
  std::filesystem::path directory;   ///< Empty for the current one.
  Limits limits;

  /// When set, `command` only links to another machine, and the limits are for the process there.
  std::function<std::unique_ptr<FarEnd>()> far_end;

  std::string skipped;  ///< Why a worker cannot be started, if it cannot; its cell is then skipped.
};

}  // namespace assay
