#pragma once

#include <string>
#include <vector>

#include "assay/harness/experiment/allowances.h"
#include "assay/harness/experiment/deadline.h"
#include "assay/results/metric.h"

namespace assay {

/// Whether `name` is the metric's own, or that of its kind: accuracy, memory, latency or size.
bool names_metric(const std::string& name, const Metric& metric);

/// Whether `name` is "status", a kind, or one of Assay's own metrics.
bool is_known_metric(const std::string& name);

/// What a paired experiment is to find out, and how hard it should try. A cell's status is always judged.
struct Question {
  std::vector<std::string> cells;    ///< By name; empty for all.
  std::vector<std::string> metrics;  ///< Names or kinds; empty for all.
  double floor = 0;                  ///< In place of each metric's own, unless 0.
  double false_alarm = 0.01;         ///< Over the whole experiment.
  int max_launches = 2000;           ///< Of each side of one cell.
  Deadline deadline;
  std::vector<Allowance> allowances;
  bool explain = true;              ///< Profile what got slower.
  bool stop_at_regression = false;  ///< Once one is sure, give the other cells only a first look.

  bool asks_about(const Metric& metric) const;
  bool asks_by_name(const Metric& metric) const;
  bool needs_scoring() const;
  bool needs_timing() const;
};

}  // namespace assay
