#pragma once

#include <string>
#include <vector>

#include "assay/results/history/history.h"

namespace assay {

/// How bad a metric may be. `memory_bytes` stands for the run's peak plus any memory of a GPU or NPU.
struct PickLimit {
  std::string metric;
  double worst = 0;
};

constexpr const char* total_memory_metric = "memory_bytes";

struct PickQuestion {
  std::vector<PickLimit> limits;
  std::string best = "decode_tok_s";  ///< Decides among the cells that are within the limits.
};

/// The answer for one model and workload on one device. Cells of different ones are not ranked together.
struct Pick {
  CellRecord cell;  ///< With its latest values: the best within the limits, or else the nearest to them.
  std::vector<PickLimit> missed;  ///< The limits that `cell` is past; empty when it is the best.
  int candidates = 0;
  int within_limits = 0;
};

/// Looks at each cell's latest result, if that is ok and has every metric asked about. An emulator's speed
/// and memory do not count as having them.
std::vector<Pick> pick_recipes(const History& history, const PickQuestion& question);

}  // namespace assay
