#pragma once

#include <memory>

#include "assay/harness/devices/device.h"

namespace assay {

/// This machine, where files are used in place and a turn is the MachineLock.
std::shared_ptr<Device> open_local_device(const DeviceSpec& spec);

}  // namespace assay
