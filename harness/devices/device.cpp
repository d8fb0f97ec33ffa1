#include "assay/harness/devices/device.h"

#include <fmt/format.h>

#include <algorithm>

#include "assay/harness/devices/local_device.h"
#include "assay/harness/devices/remote_device.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"

namespace assay {

Device::Device(DeviceSpec spec)
    : spec_(std::move(spec)),
      thermostat_(spec_, [this](const auto& patterns) { return read_files(patterns); }) {}

std::vector<int> Device::pinned_cores(int threads) {
  if (spec_.cores.empty() && !spec_.is_remote()) return {};
  const DeviceFacts& found = facts();
  if (spec_.cores.empty()) {
    std::vector<int> fast = fast_cores(found.topology, threads);
    if (!found.can_pin || fast.size() == found.topology.cores.size()) fast.clear();
    return fast;
  }
  if (!found.can_pin) throw InputError("{} has no taskset, so its cores cannot be chosen", spec_.name);
  for (const int core : spec_.cores) {
    if (std::ranges::count(found.topology.cores, core, &Core::id) == 0)
      throw InputError("{} has no core {} to use; `assay devices` lists its cores", spec_.name, core);
  }
  return spec_.cores;
}

std::string Device::emulator() {
  return spec_.emulator.empty() && spec_.is_remote() ? facts().emulator : spec_.emulator;
}

void Device::with_retries(const std::function<void()>& work) const {
  constexpr int attempts = 3;
  for (int attempt = 1;; ++attempt) {
    try {
      return work();
    } catch (const DeviceLost&) {
      throw;
    } catch (const DeviceFault& fault) {
      if (attempt == attempts) throw;
      fmt::print(stderr, "{}: {}; trying again\n", printable(spec_.name), printable(fault.what()));
    }
  }
}

std::shared_ptr<Device> open_device(const DeviceSpec& spec) {
  return spec.is_remote() ? open_remote_device(spec) : open_local_device(spec);
}

}  // namespace assay
