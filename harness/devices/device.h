#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "assay/harness/devices/thermostat.h"
#include "assay/harness/supervision/far_end.h"
#include "assay/harness/supervision/launch.h"
#include "assay/harness/supervision/machine_lock.h"

namespace assay {

/// The device is out of reach, and waiting has not brought it back.
class DeviceLost : public DeviceFault {
 public:
  using DeviceFault::DeviceFault;
};

/// While it exists, no other Assay disturbs what its purpose must be kept from. Turns may be nested.
using DeviceTurn = std::shared_ptr<void>;

/// A machine on which workers run. It belongs to one thread at a time, and is first reached when it is
/// needed. Any method may throw DeviceFault.
class Device {
 public:
  explicit Device(DeviceSpec spec);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  const DeviceSpec& spec() const { return spec_; }
  Thermostat& thermostat() { return thermostat_; }

  virtual const DeviceFacts& facts() = 0;

  /// Waits for it. The methods below need a turn, and what they give is valid until it ends.
  [[nodiscard]] virtual DeviceTurn take_turn(MachineLock::For purpose) = 0;

  /// Where the device finds a file or folder of this machine.
  virtual std::string place(const std::filesystem::path& path) = 0;

  /// A folder on the device that holds some entries of `root`, under the same relative paths.
  virtual std::string place_entries(const std::filesystem::path& root,
                                    const std::vector<std::string>& entries) = 0;

  /// A file as place() gives it, but on a remote device in pages of its own; see FreshCopy for why.
  virtual std::string place_afresh(const std::filesystem::path& file) = 0;

  /// What runs a launch, whose paths are the device's, on the device.
  virtual Launch reach(Launch launch) = 0;

  /// The platform of the static worker that it needs, such as "linux-aarch64"; empty if this machine's own
  /// worker runs there.
  virtual std::string platform() = 0;

  /// The cores that a worker with this many threads is held to; empty when it is left to the system.
  std::vector<int> pinned_cores(int threads);

  /// What stands in for real hardware, if anything does.
  std::string emulator();

  /// Does `work`, and again after a DeviceFault, until that has happened thrice or the device is lost.
  void with_retries(const std::function<void()>& work) const;

 private:
  virtual Fields read_files(const std::vector<std::string>& patterns) = 0;

  DeviceSpec spec_;
  Thermostat thermostat_;
};

std::shared_ptr<Device> open_device(const DeviceSpec& spec = {});

}  // namespace assay
