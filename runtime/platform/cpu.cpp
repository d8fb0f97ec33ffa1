#include "assay/runtime/platform/cpu.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>
#include <string>
#include <thread>

namespace assay {
namespace fs = std::filesystem;
namespace {

// Efficiency cores have at most about 75% of a performance core's clock, and far less of its capacity.
constexpr double fast_share = 0.8;

/// The number that a file starts with, or `otherwise`.
double number_in(const fs::path& path, double otherwise = 0) {
  double number = 0;
  return std::ifstream(path) >> number ? number : otherwise;
}

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  cpu_set_t set;
  const bool known = sched_getaffinity(0, sizeof set, &set) == 0;
  const int count = known ? CPU_SETSIZE : static_cast<int>(std::thread::hardware_concurrency());
  for (int cpu = 0; cpu < count; ++cpu) {
    if (!known || CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

/// The quota set on one control group, version 2 or 1; not positive when there is none.
double quota_at(const fs::path& group) {
  double quota = 0;
  double period = 1;
  if (std::ifstream(group / "cpu.max") >> quota >> period) return quota / period;
  return number_in(group / "cpu.cfs_quota_us") / number_in(group / "cpu.cfs_period_us", 1);
}

/// The tightest quota on this process's control group or any above it.
double read_quota(const fs::path& root) {
  double tightest = 0;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      const double quota = quota_at(root / "sys/fs/cgroup" / controllers / group);
      if (quota > 0 && (tightest == 0 || quota < tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace

Topology read_topology(const fs::path& root) {
  Topology topology{.quota = read_quota(root)};
  for (const int id : allowed_cpus()) {
    const fs::path cpu = root / fmt::format("sys/devices/system/cpu/cpu{}", id);
    topology.cores.push_back({id, static_cast<int>(number_in(cpu / "topology/thread_siblings_list", id)),
                              number_in(cpu / "cpu_capacity", number_in(cpu / "cpufreq/cpuinfo_max_freq"))});
  }
  return topology;
}

int default_threads(const Topology& topology) {
  double fastest = 0;
  double slowest = HUGE_VAL;
  for (const Core& core : topology.cores) {
    fastest = std::max(fastest, core.speed);
    slowest = std::min(slowest, core.speed);
  }
  // Only the slowest kind is left out: a phone's middle cores are worth using beside its one prime core.
  const auto is_fast = [&](const Core& core) {
    return core.speed >= fast_share * fastest || fast_share * core.speed > slowest;
  };
  std::set<int> physical;
  for (const Core& core : topology.cores) {
    if (is_fast(core)) physical.insert(core.physical);
  }
  auto threads = static_cast<int>(physical.size());
  if (topology.quota > 0) threads = std::min(threads, static_cast<int>(topology.quota));
  return std::max(threads, 1);
}

}  // namespace assay
