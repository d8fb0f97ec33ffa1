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
    slots_.reserve(Query(store_, "SELECT count(*) FROM results").run());
    for (std::uint32_t run = 0; run < history_.runs.size(); ++run) load_entries(run);
    for (std::uint32_t cell = 0; cell < history_.cells.size(); ++cell) describe_cell(cell);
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

  struct DeviceConditions {
    std::uint32_t place;
    Places* cells;  ///< Those of its device.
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
      DeviceConditions& conditions = conditions_[row.integer()];
      conditions.place = history_.conditions.size();
      conditions.cells = &cells_[history_.conditions.emplace_back(read_conditions(row)).device];
    }
  }

  /// `key` is that of the `cells` table.
  std::uint32_t cell_place(std::int64_t key, const DeviceConditions& conditions) {
    const auto [found, is_new] = conditions.cells->try_emplace(key, history_.cells.size());
    if (is_new) {
      history_.cells.push_back({.device = history_.conditions[conditions.place].device});
      last_results_.emplace_back();
    }
    return found->second;
  }

  void load_entries(std::uint32_t run) {
    Query row(
        store_,
        "SELECT conditions, cell, results.id, status FROM runs JOIN results ON run = runs.id WHERE uuid = ?",
        history_.runs[run].id);
    while (row.next()) {
      const auto conditions = conditions_.find(row.integer());
      if (conditions == conditions_.end()) continue;
      const std::uint32_t place = cell_place(row.integer(), conditions->second);
      std::vector<HistoryEntry>& entries = history_.cells[place].entries;
      last_results_[place] = row.integer();
      slots_.push_back({last_results_[place], place, static_cast<std::uint32_t>(entries.size())});
      entries.push_back({run, conditions->second.place, parse_cell_status(row.text())});
    }
  }

  /// Text costs several times what a number does to read, so it is read for each cell's last entry alone.
  void describe_cell(std::uint32_t place) {
    Query row(store_,
              "SELECT name, settings, stage, message FROM results JOIN cells ON cells.id = cell WHERE "
              "results.id = ?",
              last_results_[place]);
    row.next();
    CellHistory& cell = history_.cells[place];
    cell.name = row.text();
    cell.settings = decode_settings(row.text());
    cell.stage = row.text();
    cell.message = row.text();
  }

  /// Walks the readings once, in the order they are stored, beside the slots in that same order.
  void load_values() {
    if (slots_.empty()) return;
    if (!std::ranges::is_sorted(slots_, {}, &Slot::result)) std::ranges::sort(slots_, {}, &Slot::result);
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
  std::unordered_map<std::int64_t, DeviceConditions> conditions_;
  std::map<std::string, Places> cells_;     ///< By device.
  std::vector<std::int64_t> last_results_;  ///< By cell.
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
