#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "assay/harness/devices/climate.h"
#include "assay/harness/protocol/messages.h"
#include "assay/harness/supervision/memory_watch.h"

namespace assay {

/// What explains a change in a cell.
struct Diagnosis {
  /// For each block in order, how far its output is from the float model's, relative to the latter's size.
  std::vector<std::pair<std::string, double>> block_errors;
  Numbers ranges;  ///< The largest magnitude that calibration saw in each value; empty without calibration.
  Settings resolved;                          ///< The settings as the worker resolved them.
  std::map<std::string, MemoryPeaks> memory;  ///< By stage.
  std::string reference_origin;
  std::string device;             ///< As --device finds it again; empty for this machine.
  std::vector<int> cores;         ///< Those that the timing could use.
  std::vector<Climate> climates;  ///< One for each timing sample, on a device with sensors.
};

/// For CellRecord::detail.
std::string to_json(const Diagnosis& diagnosis);

/// Empty for a record that has none, such as an imported one.
Diagnosis diagnosis_of(const CellRecord& record);

}  // namespace assay
