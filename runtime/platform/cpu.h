#pragma once

#include <filesystem>
#include <vector>

namespace assay {

struct Core {
  int id = 0;        ///< The operating system's number for this hardware thread.
  int physical = 0;  ///< Equal for hardware threads that share a core.
  double speed = 0;  ///< Capacity or top clock, in any unit; 0 when unknown.
};

struct Topology {
  std::vector<Core> cores;  ///< Those that this process may run on.
  double quota = 0;         ///< CPUs' worth of time that its control group allows; 0 when unlimited.
};

/// Reads this process's topology from the /sys and /proc below `root`.
Topology read_topology(const std::filesystem::path& root = "/");

/// One thread for each fast physical core, within the quota.
int default_threads(const Topology& topology = read_topology());

}  // namespace assay
