#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "assay/results/store/store.h"

namespace assay {

/// Which part of history to load. An empty field matches everything.
struct HistoryFilter {
  std::string matrix;
  std::string device;
  std::string metric;
  std::function<bool(const std::string&)> cell;  ///< Given each name.
  UnixTime since = 0;                            ///< As time_of gives it.
};

/// One cell in one run.
struct HistoryEntry {
  std::uint32_t run = 0;         ///< An index into History::runs.
  std::uint32_t conditions = 0;  ///< An index into History::conditions.
  CellStatus status = CellStatus::ok;
};

/// One metric of one cell.
struct MetricHistory {
  std::uint32_t metric = 0;  ///< An index into History::metrics.
  /// One for each of the cell's entries: NaN where there was none, and where NaN was measured, infinity on
  /// the metric's bad side.
  std::vector<double> values;
};

/// One cell on one device.
struct CellHistory {
  std::string name;  ///< The latest it had.
  std::map<std::string, std::string> settings;
  std::string device;
  std::string stage;  ///< Of the last entry, as is the message.
  std::string message;
  std::vector<HistoryEntry> entries;  ///< Oldest first.
  std::vector<MetricHistory> series;
};

/// The values of every run that is not a gate's or a bisection's.
struct History {
  std::vector<RunRecord> runs;  ///< In the order of their commits; one commit's runs, as they started.
  std::vector<Metric> metrics;  ///< In display order.
  std::vector<Conditions> conditions;
  std::vector<CellHistory> cells;  ///< As they first appeared.
};

/// Throws std::invalid_argument when the filter names a metric that was never stored.
History load_history(const Store& store, const HistoryFilter& filter = {});

/// Where a run stands in history: its commit's time, or without one, its start.
UnixTime time_of(const RunRecord& run);

}  // namespace assay
