#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

/// Where a cell runs, as plain data. The default is this machine. docs/devices.md describes the options.
struct DeviceSpec {
  std::string name = "local";
  std::string address;  ///< What --device was given; for a declared device, its name. Empty for this machine.
  std::string ssh;      ///< The destination, for a device that is reached by ssh.
  std::string adb;      ///< The serial, for one that is reached by adb.

  std::vector<std::string> launcher;  ///< Words before each worker's command.
  std::string architecture;           ///< Of what the launcher runs, when that is not the machine's.
  std::string emulator;

  std::string folder;
  std::uint64_t limit_bytes = std::uint64_t{8} << 30;
  std::string worker;  ///< An assay-worker that the device has, in place of a pushed one.
  std::string python;

  std::vector<int> cores;
  double cool_celsius = 0;
  double timeout_seconds = 30;    ///< Of silence, after which the link counts as cut.
  double patience_seconds = 120;  ///< For the device to come back, or to cool.
  std::string node;               ///< The Slurm node that it hangs on.

  bool is_remote() const { return !ssh.empty() || !adb.empty(); }
  /// Whether it is simply this machine, whose name in results is local_device().
  bool is_host() const { return name == "local"; }

  /// The options that can change what is measured there.
  std::string fingerprint() const;

  /// Throws InputError on an unknown option or a bad value. Each "launcher" adds a word.
  void set(const std::string& option, const std::string& value);

  bool operator==(const DeviceSpec&) const = default;
};

/// Reads "local", "ssh://DESTINATION", "adb://SERIAL" or "qemu://CPU", the last three with any
/// "?option=value&...". Throws InputError.
DeviceSpec parse_device(const std::string& text);

/// Reads a list such as "0-3,6". Throws InputError.
std::vector<int> parse_cores(std::string_view text);

}  // namespace assay
