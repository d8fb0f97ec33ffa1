#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "assay/harness/experiment/experiment.h"
#include "assay/harness/run/lanes.h"

// The files through which a coordinator and its jobs talk. Each appears whole or not at all, and writing one
// twice does no harm, so a job may be started again at any moment.

namespace assay {

/// What a job is to do: tasks with the head's build, or a paired experiment.
struct JobOrder {
  DeviceSpec device;
  BothSides<WorkerBuild> builds;
  std::vector<Task> tasks;
  std::vector<PlannedCell> planned;
  Question question;
};

/// What came of a task, of its export, or of an experiment.
struct JobOutcome {
  CellRecord record;
  Comparison comparison;
  std::string fault;  ///< When the device failed, there is nothing else.
};

/// A deadline travels as a time of day, so waiting in the queue counts against it.
void write_order(const std::filesystem::path& file, const JobOrder& order);
JobOrder read_order(const std::filesystem::path& file);

void write_outcome(const std::filesystem::path& file, const JobOutcome& outcome);
JobOutcome read_outcome(const std::filesystem::path& file);

/// Where the files of one task or experiment are, in its jobs' folder.
struct TaskFiles {
  TaskFiles(const std::filesystem::path& folder, const std::string& key)
      : exported(folder / (key + ".exported")),
        program(folder / key / "program"),
        outcome(folder / (key + ".outcome")) {}

  std::filesystem::path exported;
  std::filesystem::path program;
  std::filesystem::path outcome;
};

}  // namespace assay
