#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "assay/runtime/platform/cpu.h"

namespace assay {

/// Text by key, such as the first line of each of a device's files by its path.
using Fields = std::map<std::string, std::string>;

/// Reads lines of a key, a space and a value. A line without a value is left out.
Fields parse_fields(const std::string& lines);

/// What probing a device found. What it does not expose is empty.
struct DeviceFacts {
  std::string system;  ///< linux, android or macos.
  std::string architecture;
  std::string os;  ///< Changes with any update of the system or its kernel.
  std::string processor;
  std::string features;
  std::string gpu;
  std::string emulator;
  std::uint64_t memory_bytes = 0;
  Topology topology;
  bool can_pin = false;
};

/// Reads what `probe` in device.sh printed.
DeviceFacts parse_probe(const std::string& printed);

/// The cores worth using, and enough of the next fastest for `threads`.
std::vector<int> fast_cores(const Topology& topology, int threads);

}  // namespace assay
