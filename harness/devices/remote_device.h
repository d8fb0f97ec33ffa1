#pragma once

#include <memory>

#include "assay/harness/devices/device.h"

namespace assay {

/// A machine behind ssh or adb. Every turn there is exclusive, among all the hosts that use it.
std::shared_ptr<Device> open_remote_device(const DeviceSpec& spec);

}  // namespace assay
