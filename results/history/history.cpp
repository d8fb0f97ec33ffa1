#include "assay/results/history/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "assay/results/store/encoding.h"
#include "assay/results/store/query.h"

namespace assay {
namespace {

/// From a table's key to an index into one of History's vectors.
using Places = std::unordered_map<std::int64_t, std::uint32_t>;

std::vector<RunRecord> runs_in_commit_order(const Store& store, const HistoryFilter& filter) {
  std::vector<RunRecord> runs = store.runs({.kinds = history_kinds, .matrix = filter.matrix});
  std::erase_if(runs, [&](const RunRecord& run) { return time_of(run) < filter.since; });
  std::ranges::reverse(runs);
  // A rebase gives many commits one time. They keep the order in which they were first measured.
  std::map<std::pair<UnixTime, std::string>, std::size_t> first_seen;
  for (const RunRecord& run : runs) first_seen.try_emplace({time_of(run), run.commit}, first_seen.size());
  std::ranges::stable_sort(runs, {}, [&](const RunRecord& run) {
    return std::pair(time_of(run), first_seen.at({time_of(run), run.commit}));
  });
  return runs;
}

class HistoryLoader {
 public:
  HistoryLoader(const Store& store, const HistoryFilter& filter) : store_(store), filter_(filter) {}

  History load() && {
    history_.runs = runs_in_commit_order(store_, filter_);
    load_metrics();
    load_conditions();
    for (std::uint32_t run = 0; run < history_.runs.size(); ++run) load_entries(run);
    load_values();
    std::erase_if(history_.cells,
                  [&](const CellHistory& cell) { return filter_.cell && !filter_.cell(cell.name); });
    for (CellHistory& cell : history_.cells) std::ranges::sort(cell.series, {}, &MetricHistory::metric);
    return std::move(history_);
  }

 private:
  /// Where a result's values go.
  struct Slot {
    std::int64_t result;
    std::uint32_t cell;
    std::uint32_t entry;
  };

  void load_metrics() {
    auto metrics =
        Query(store_, fmt::format("SELECT {}, id FROM metrics WHERE ? IN ('', name)", metric_columns),
              filter_.metric)
            .all([](Query& row) { return std::pair{read_metric(row), row.integer()}; });
    if (metrics.empty() && !filter_.metric.empty()) {
      throw std::invalid_argument(
          fmt::format("{} has no metric '{}'", store_.path().string(), filter_.metric));
    }
    std::ranges::sort(metrics, shown_before, [](const auto& keyed) -> const Metric& { return keyed.first; });
    for (const auto& [metric, key] : metrics) {
      metrics_[key] = history_.metrics.size();
      history_.metrics.push_back(metric);
    }
  }

  void load_conditions() {
    Query row(store_,
              fmt::format("SELECT id, {} FROM conditions WHERE ? IN ('', device)", conditions_columns),
              filter_.device);
    while (row.next()) {
      conditions_[row.integer()] = history_.conditions.size();
      history_.conditions.push_back(read_conditions(row));
    }
  }

  std::uint32_t cell_place(std::int64_t key, const std::string& device) {
    const auto [found, is_new] = cells_[device].try_emplace(key, history_.cells.size());
    if (is_new) {
      Query row(store_, "SELECT settings FROM cells WHERE id = ?", key);
      row.next();
      history_.cells.push_back({.settings = decode_settings(row.text()), .device = device});
    }
    return found->second;
  }

  void load_entries(std::uint32_t run) {
    Query row(store_,
              "SELECT conditions, cell, results.id, status, name, stage, message "
              "FROM runs JOIN results ON run = runs.id WHERE uuid = ?",
              history_.runs[run].id);
    while (row.next()) {
      const auto conditions = conditions_.find(row.integer());
      if (conditions == conditions_.end()) continue;
      const std::uint32_t place = cell_place(row.integer(), history_.conditions[conditions->second].device);
      CellHistory& cell = history_.cells[place];
      slots_.push_back({row.integer(), place, static_cast<std::uint32_t>(cell.entries.size())});
      cell.entries.push_back({run, conditions->second, parse_cell_status(row.text())});
      cell.name = row.text();
      cell.stage = row.text();
      cell.message = row.text();
    }
  }

  /// Walks the readings once, in the order they are stored, beside the slots in that same order.
  void load_values() {
    if (slots_.empty()) return;
    std::ranges::sort(slots_, {}, &Slot::result);
    auto slot = slots_.begin();
    Query row(store_,
              "SELECT result, metric, value FROM readings WHERE result BETWEEN ? AND ? ORDER BY result",
              slots_.front().result, slots_.back().result);
    while (row.next()) {
      const std::int64_t result = row.integer();
      while (slot->result < result) ++slot;
      const auto metric = metrics_.find(row.integer());
      if (slot->result == result && metric != metrics_.end()) place_value(*slot, metric->second, row.real());
    }
  }

  void place_value(const Slot& slot, std::uint32_t metric, double value) {
    CellHistory& cell = history_.cells[slot.cell];
    auto series = std::ranges::find(cell.series, metric, &MetricHistory::metric);
    if (series == cell.series.end()) {
      series = cell.series.insert(series, {metric, std::vector<double>(cell.entries.size(), NAN)});
    }
    if (std::isnan(value)) value = history_.metrics[metric].better == Better::lower ? INFINITY : -INFINITY;
    series->values[slot.entry] = value;
  }

  const Store& store_;
  const HistoryFilter& filter_;
  History history_;
  Places metrics_;
  Places conditions_;
  std::map<std::string, Places> cells_;  ///< By device.
  std::vector<Slot> slots_;
};

}  // namespace

UnixTime time_of(const RunRecord& run) { return run.commit_time != 0 ? run.commit_time : run.started; }

History load_history(const Store& store, const HistoryFilter& filter) {
  History history;
  store.snapshot([&] { history = HistoryLoader(store, filter).load(); });
  return history;
}

}  // namespace assay
