#pragma once

#include <string>
#include <vector>

#include "assay/harness/experiment/experiment.h"
#include "assay/harness/run/lanes.h"

namespace assay {

/// The executor that hands batches of tasks to Slurm: an export job, and then a run job that has the device.
void measure_through_slurm(const std::vector<Lane>& lanes, Runner& runner, const LaneEvents& events);

/// run_experiment() in one job, so both sides share an allocation. `name` must be the same only for the same
/// experiment, whose job is then taken over if it is still there. Throws DeviceFault.
Comparison compare_through_slurm(const std::string& name, const std::vector<PlannedCell>& cells,
                                 const BothSides<WorkerBuild>& builds, const Question& question);

}  // namespace assay
