#pragma once

#include <memory>

#include "assay/harness/devices/shell.h"

namespace assay {

/// A launch that runs a session function of device.sh in a further shell, under the control shell's watch.
Launch session_launch(const std::shared_ptr<ControlShell>& control, const Words& call, const Limits& limits);

}  // namespace assay
