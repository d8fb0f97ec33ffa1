#include "assay/harness/devices/link.h"

#include <cstdlib>
#include <system_error>

#include "assay/harness/supervision/command.h"

namespace assay {
namespace {

/// With exec, the shell leads the process group that the daemon made for it.
constexpr const char* shell = "exec sh";

}  // namespace

Link::Link(const DeviceSpec& device) {
  if (device.ssh.empty()) {
    use_adb(device);
  } else {
    use_ssh(device);
  }
}

Link::~Link() {
  std::error_code ignored;
  if (!socket_folder_.empty()) std::filesystem::remove_all(socket_folder_, ignored);
}

// Everything about who the host is and whether to trust it is left to the user's configuration.
void Link::use_ssh(const DeviceSpec& device) {
  std::string folder = "/tmp/assay-ssh-XXXXXX";  // A socket's path has room for about 100 characters.
  if (mkdtemp(folder.data()) == nullptr) throw std::system_error(errno, std::generic_category(), folder);
  socket_folder_ = folder;
  const auto command = [&](const char* master) {
    return std::vector<std::string>{"ssh",
                                    "-T",
                                    "-oBatchMode=yes",
                                    "-oRemoteCommand=none",
                                    "-oClearAllForwardings=yes",
                                    "-oControlPersist=no",
                                    master,
                                    "-S",
                                    socket_folder_ / "socket",
                                    "--",
                                    device.ssh,
                                    shell};
  };
  first_ = command("-oControlMaster=yes");
  further_ = command("-oControlMaster=no");
}

void Link::use_adb(const DeviceSpec& device) {
  // adb forgets a device on the network when it reboots. Whether this worked shows in the shell.
  if (device.adb.find(':') != std::string::npos)
    run_command({.command = {"adb", "connect", device.adb}, .limits = {.seconds = device.timeout_seconds}});
  first_ = further_ = {"adb", "-s", device.adb, "shell", "-T", shell};
}

}  // namespace assay
