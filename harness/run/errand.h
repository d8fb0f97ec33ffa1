#pragma once

#include "assay/harness/devices/device.h"
#include "assay/harness/protocol/messages.h"
#include "assay/harness/run/worker_build.h"

namespace assay {

/// A worker to start, and what to open it with.
struct Errand {
  Launch launch;
  Request open;
};

/// Puts the right worker for a cell on a device, with every file that `open` names, and gives both in the
/// device's terms. The caller holds the device's turn for as long as the worker runs.
Errand errand_on(Device& device, const WorkerBuild& build, const Cell& cell, Request open);

}  // namespace assay
