#pragma once

#include <filesystem>
#include <string>

#include "assay/harness/devices/spec.h"
#include "assay/results/record.h"

namespace assay {

/// This machine's name in results: $ASSAY_DEVICE, else its processor's name and how many threads it may use.
/// Not the host's name, which changes with every CI job.
std::string local_device();

/// A device's name in results, which for "local" is local_device().
inline std::string stored_name(const std::string& device) {
  return device == DeviceSpec{}.name ? local_device() : device;
}

/// The distribution and the kernel.
std::string local_os();

/// A run of `matrix` on this machine, at the commit and uncommitted changes of the repository that
/// `directory` is in, if any.
RunRecord describe_run(const std::string& matrix, const std::filesystem::path& directory = ".");

/// The same run on another device. Its system is known only once it is reached, so each cell records that.
RunRecord run_on(const DeviceSpec& device, RunRecord run);

}  // namespace assay
