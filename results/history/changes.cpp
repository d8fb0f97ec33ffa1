#include "assay/results/history/changes.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "assay/results/json.h"
#include "assay/results/statistics/steps.h"

namespace assay {
namespace {

/// Values that may be compared, and the runs that they come from.
struct LikeValues {
  std::vector<double> values;
  std::vector<std::uint32_t> runs;
};

std::map<std::uint32_t, LikeValues> split_by_conditions(const History& history, const CellHistory& cell,
                                                        const MetricHistory& series) {
  const Metric& metric = history.metrics[series.metric];
  const std::vector<std::uint32_t> groups = like_groups(history, cell, metric);
  std::map<std::uint32_t, LikeValues> split;
  for (std::size_t i = 0; i < cell.entries.size(); ++i) {
    const double value = series.values[i];
    const bool usable = metric.deterministic ? !std::isnan(value) : std::isfinite(value);
    if (!usable || !history.runs[cell.entries[i].run].uncommitted.empty()) continue;
    if (is_emulated_timing(metric, history.conditions[cell.entries[i].conditions])) continue;
    LikeValues& like = split[groups[i]];
    like.values.push_back(value);
    like.runs.push_back(cell.entries[i].run);
  }
  return split;
}

/// The two sides ran the same code, so something else changed.
bool within_one_commit(const History& history, const ChangePoint& change) {
  const std::string& commit = history.runs[change.run].commit;
  return !commit.empty() && commit == history.runs[change.previous_run].commit;
}

}  // namespace

std::vector<std::uint32_t> like_groups(const History& history, const CellHistory& cell,
                                       const Metric& metric) {
  std::vector<std::uint32_t> groups;
  groups.reserve(cell.entries.size());
  std::vector<std::uint32_t> founders;  // The conditions with which each group began.
  for (std::size_t i = 0; i < cell.entries.size(); ++i) {
    const std::uint32_t conditions = cell.entries[i].conditions;
    if (i > 0 && conditions == cell.entries[i - 1].conditions) {
      groups.push_back(groups.back());
      continue;
    }
    const auto group = std::ranges::find_if(founders, [&](std::uint32_t founder) {
      return unlike(metric, history.conditions[founder], history.conditions[conditions]).empty();
    });
    groups.push_back(group - founders.begin());
    if (group == founders.end()) founders.push_back(conditions);
  }
  return groups;
}

std::vector<ChangePoint> find_changes(const History& history) {
  std::vector<ChangePoint> changes;
  for (std::uint32_t cell = 0; cell < history.cells.size(); ++cell) {
    for (const MetricHistory& series : history.cells[cell].series) {
      for (const auto& [group, like] : split_by_conditions(history, history.cells[cell], series)) {
        for (const LevelStep& step : find_steps(like.values, history.metrics[series.metric])) {
          changes.push_back({cell, series.metric, like.runs[step.index - 1], like.runs[step.index],
                             step.before, step.after});
        }
      }
    }
  }
  std::ranges::stable_sort(changes, {}, &ChangePoint::run);
  return changes;
}

bool is_regression(const History& history, const ChangePoint& change) {
  return history.metrics[change.metric].worse(change.before, change.after);
}

Table changes_table(const History& history, const std::vector<ChangePoint>& changes) {
  Table table({{"time"},
               {"commit"},
               {"device"},
               {"cell"},
               {"metric"},
               {"before", Align::right},
               {"after", Align::right},
               {"change", Align::right},
               {"verdict"},
               {"subject"}});
  for (const ChangePoint& change : changes) {
    const RunRecord& run = history.runs[change.run];
    const CellHistory& cell = history.cells[change.cell];
    const Metric& metric = history.metrics[change.metric];
    table.add({format_time(time_of(run)), short_id(run.commit), cell.device, cell.name, metric.name,
               format_value(change.before, metric.unit), format_value(change.after, metric.unit),
               format_change(relative_change(change.before, change.after)),
               is_regression(history, change) ? "worse" : "better",
               within_one_commit(history, change) ? "(between two runs of this commit)" : run.subject});
  }
  return table;
}

std::string changes_json(const History& history, const std::vector<ChangePoint>& changes) {
  auto list = nlohmann::ordered_json::array();
  for (const ChangePoint& change : changes) {
    const RunRecord& run = history.runs[change.run];
    const Metric& metric = history.metrics[change.metric];
    list.push_back({{"cell", history.cells[change.cell].name},
                    {"device", history.cells[change.cell].device},
                    {"metric", metric.name},
                    {"unit", metric.unit},
                    {"commit", run.commit},
                    {"previous_commit", history.runs[change.previous_run].commit},
                    {"subject", run.subject},
                    {"run", run.id},
                    {"time", time_of(run)},
                    {"before", change.before},
                    {"after", change.after},
                    {"change", relative_change(change.before, change.after)},
                    {"regression", is_regression(history, change)}});
  }
  return json_text(list, 2) + '\n';
}

}  // namespace assay
