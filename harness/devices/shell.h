#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "assay/harness/devices/link.h"
#include "assay/harness/supervision/process.h"

namespace assay {

using Words = std::vector<std::string>;

/// device.sh, and then a line that calls one of its functions.
std::string device_script(const Words& call);

/// One connection to a remote device: a shell there that answers requests. When this object ends, or the link
/// is cut, that shell ends the workers that it watches and gives up its turn.
class ControlShell {
 public:
  /// Throws DeviceFault when the device cannot be reached.
  explicit ControlShell(const DeviceSpec& device);

  /// Calls a function of device.sh, and gives what it printed. Throws DeviceFault when that fails.
  std::string ask(const Words& call);

  /// The same for cleaning up, where failing only breaks the connection.
  void tell(const Words& call) noexcept;

  bool is_broken();
  const Link& link() const { return link_; }

  /// Assay's folder on the device, as an absolute path.
  const std::string& folder() const { return folder_; }

 private:
  std::string converse(const std::string& text);
  void keep_alive(const std::stop_token& stop, double seconds);

  Link link_;
  std::mutex mutex_;
  std::optional<Process> process_;  ///< Empty once the connection is broken.
  std::string cause_;               ///< Of that.
  std::string folder_;
  std::jthread heartbeat_;
};

}  // namespace assay
