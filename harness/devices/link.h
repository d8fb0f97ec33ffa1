#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "assay/harness/devices/spec.h"

namespace assay {

/// How a remote device is reached: commands whose standard streams become those of a `sh` there. The user's
/// text travels on those streams and never in the commands, so no login shell can misread it.
class Link {
 public:
  explicit Link(const DeviceSpec& device);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  /// Opens the connection, and holds it for as long as it runs.
  const std::vector<std::string>& first() const { return first_; }

  /// Opens another shell over that connection.
  const std::vector<std::string>& further() const { return further_; }

 private:
  void use_ssh(const DeviceSpec& device);
  void use_adb(const DeviceSpec& device);

  std::filesystem::path socket_folder_;
  std::vector<std::string> first_;
  std::vector<std::string> further_;
};

}  // namespace assay
