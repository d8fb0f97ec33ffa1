#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "assay/harness/run/runner.h"

namespace assay {

/// A cell that is still to be measured.
struct Task {
  Cell cell;
  std::string key;  ///< A hash of all that its result depends on.
};

/// One device's part of a run.
struct Lane {
  std::string run_id;
  DeviceSpec device;
  std::vector<Task> tasks;
};

/// What an executor tells of its lanes, each by its index. They may be called from any thread.
struct LaneEvents {
  /// Asked before each task. Once it says so, the others are left unmeasured.
  std::function<bool()> out_of_time;
  std::function<void(const Task& task)> starting;
  std::function<void(std::size_t lane, const Task& task, CellRecord record)> finished;
  /// The infrastructure failed, so some of the lane's tasks stay unmeasured.
  std::function<void(std::size_t lane, const std::string& why)> fault;
};

/// Measures lanes side by side, with the runner's build and instrument.
using Executor =
    std::function<void(const std::vector<Lane>& lanes, Runner& runner, const LaneEvents& events)>;

/// The executor that works from this process. While a remote device measures one cell, the next is exported.
void measure_lanes(const std::vector<Lane>& lanes, Runner& runner, const LaneEvents& events);

}  // namespace assay
