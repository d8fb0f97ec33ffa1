#include "assay/harness/devices/local_device.h"

#include <glob.h>

#include <fstream>
#include <optional>
#include <span>

#include "assay/harness/devices/shell.h"
#include "assay/harness/supervision/command.h"
#include "assay/runtime/platform/environment.h"

namespace assay {
namespace {

class LocalDevice : public Device {
 public:
  using Device::Device;

  const DeviceFacts& facts() override {
    if (!facts_)
      facts_ = parse_probe(run_command({.command = {"/bin/sh", "-c", device_script({"probe"})}}).output);
    return *facts_;
  }

  /// An emulator's timings are never judged, so they need not keep others out.
  DeviceTurn take_turn(MachineLock::For purpose) override {
    return std::make_shared<MachineLock>(spec().emulator.empty() ? purpose : MachineLock::For::work);
  }

  std::string place(const std::filesystem::path& path) override { return path; }
  std::string place_afresh(const std::filesystem::path& file) override { return file; }
  std::string place_entries(const std::filesystem::path& root,
                            const std::vector<std::string>& /*entries*/) override {
    return root;
  }

  Launch reach(Launch launch) override { return launch; }
  std::string platform() override { return ""; }

 private:
  Fields read_files(const std::vector<std::string>& patterns) override {
    const std::string root = environment("ASSAY_SENSOR_ROOT");
    Fields files;
    for (const std::string& pattern : patterns) {
      glob_t matches{};
      glob((root + pattern).c_str(), 0, nullptr, &matches);
      for (const char* file : std::span(matches.gl_pathv, matches.gl_pathc)) {
        if (std::string line; std::getline(std::ifstream(file), line)) files[file + root.size()] = line;
      }
      globfree(&matches);
    }
    return files;
  }

  std::optional<DeviceFacts> facts_;
};

}  // namespace

std::shared_ptr<Device> open_local_device(const DeviceSpec& spec) {
  return std::make_shared<LocalDevice>(spec);
}

}  // namespace assay
