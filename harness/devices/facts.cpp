#include "assay/harness/devices/facts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <sstream>

#include "assay/harness/devices/spec.h"
#include "assay/results/quantity.h"

namespace assay {
namespace {

Core read_core(int id, const Fields& fields) {
  const auto number = [&](const char* file, double otherwise) {
    const auto found = fields.find(fmt::format("/sys/devices/system/cpu/cpu{}/{}", id, file));
    return found == fields.end() ? otherwise : std::atof(found->second.c_str());
  };
  return {id, static_cast<int>(number("topology/thread_siblings_list", id)),
          number("cpu_capacity", number("cpufreq/cpuinfo_max_freq", 0))};
}

}  // namespace

Fields parse_fields(const std::string& lines) {
  Fields fields;
  std::istringstream in(lines);
  for (std::string line; std::getline(in, line);) {
    const std::size_t space = line.find(' ');
    if (space != std::string::npos && space + 1 < line.size())
      fields[line.substr(0, space)] = line.substr(space + 1);
  }
  return fields;
}

DeviceFacts parse_probe(const std::string& printed) {
  Fields fields = parse_fields(printed);
  DeviceFacts facts{.system = fields["system"],
                    .architecture = fields["architecture"] == "arm64" ? "aarch64" : fields["architecture"],
                    .os = fields["os"] + (fields["os"].empty() ? "" : ", ") + fields["kernel"],
                    .processor = fields["processor"],
                    .features = fields["features"],
                    .gpu = fields["gpu"],
                    .emulator = fields["emulator"],
                    .can_pin = fields.contains("taskset")};
  if (fields.contains("memory")) facts.memory_bytes = parse_bytes(fields["memory"]);
  for (const int id : parse_cores(fields["cores"])) facts.topology.cores.push_back(read_core(id, fields));
  return facts;
}

std::vector<int> fast_cores(const Topology& topology, int threads) {
  std::vector<Core> cores = topology.cores;
  std::ranges::stable_sort(cores, std::greater(), &Core::speed);
  const int wanted = std::max(threads, default_threads(topology));
  std::set<int> physical;
  std::vector<int> ids;
  double slowest = 0;
  for (const Core& core : cores) {
    if (std::ssize(physical) >= wanted && core.speed < slowest) break;
    slowest = core.speed;
    physical.insert(core.physical);
    ids.push_back(core.id);
  }
  std::ranges::sort(ids);
  return ids;
}

}  // namespace assay
