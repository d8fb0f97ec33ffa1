#include "assay/runtime/platform/memory.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>

namespace assay {
namespace {

// getrusage() would be simpler, but its peak survives exec, and so can be the parent's.
std::optional<MemoryUse> read_status(const std::string& process) {
  std::ifstream status("/proc/" + process + "/status");
  MemoryUse use;
  for (std::string line; std::getline(status, line);) {
    const auto bytes = [&] { return std::strtoull(&line[line.find(':') + 1], nullptr, 10) * 1024; };
    if (line.starts_with("VmHWM:")) use.peak = bytes();
    if (line.starts_with("RssAnon:") || line.starts_with("RssShmem:")) use.anonymous += bytes();
    if (line.starts_with("RssFile:")) use.file_backed = bytes();
  }
  if (use.peak == 0) return std::nullopt;
  return use;
}

}  // namespace

MemoryUse memory_use() { return read_status("self").value_or(MemoryUse{}); }

std::optional<MemoryUse> memory_use(int process) { return read_status(std::to_string(process)); }

std::uint64_t machine_memory() {
  return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

}  // namespace assay
