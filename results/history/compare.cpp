#include "assay/results/history/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "assay/results/history/run_noise.h"
#include "assay/results/interchange/formats.h"
#include "assay/results/statistics/summary.h"

namespace assay {
namespace {

/// More runs of one commit would add little but time.
constexpr std::size_t most_pooled_runs = 100;

/// One cell's records on one side, the newest first.
using Repeats = std::vector<CellRecord>;

struct Side {
  std::string label;
  std::vector<RunRecord> runs;  ///< The newest first.
  std::string device;           ///< Set when the side is a device.
};

/// The clean runs of history at the commit of `newest`; or that run alone, when it is not one of them.
std::vector<RunRecord> pool(const Store& store, const RunRecord& newest, const std::string& device) {
  if (newest.commit.empty()) return {newest};
  std::vector<RunRecord> runs =
      store.runs({.kinds = history_kinds, .device = device, .commit = newest.commit});
  std::erase_if(
      runs, [&](const RunRecord& run) { return run.commit != newest.commit || !run.uncommitted.empty(); });
  if (runs.empty()) return {newest};
  runs.resize(std::min(runs.size(), most_pooled_runs));
  return runs;
}

Side make_side(std::vector<RunRecord> runs, const std::string& device = "") {
  std::string label = describe_run(runs.front());
  if (runs.size() > 1) label += fmt::format(" and {} more of that commit", runs.size() - 1);
  return {label, std::move(runs), device};
}

std::vector<RunRecord> runs_on(const Store& store, const std::string& device) {
  if (device.empty()) return {};
  return store.runs({.kinds = history_kinds, .device = device});
}

Side find_side(const Store& store, const std::string& name, const std::string& other) {
  if (const std::vector<RunRecord> runs = runs_on(store, name); !runs.empty()) {
    std::set<std::string> commits;
    for (const RunRecord& run : runs_on(store, other)) commits.insert(run.commit);
    // Both sides must choose the same commit, so the choice goes by the commit's time, not the run's.
    const RunRecord& chosen = *std::ranges::max_element(runs, {}, [&](const RunRecord& run) {
      return std::pair(commits.contains(run.commit), run.commit_time);
    });
    return make_side(pool(store, chosen, name), name);
  }
  const RunRecord run = store.find_run(name);
  const bool is_commit = !name.empty() && run.commit.starts_with(name);
  return make_side(is_commit ? pool(store, run, "") : std::vector{run});
}

/// A side's cells by identity, and by device too when it spans several.
class SideCells {
 public:
  SideCells(const Store& store, const Side& side) {
    for (const RunRecord& run : side.runs) {
      for (CellRecord& cell : store.cells(run.id)) {
        if (!side.device.empty() && cell.conditions.device != side.device) continue;
        devices_.insert(cell.conditions.device);
        cells_.push_back(std::move(cell));
      }
    }
  }

  bool spans_devices() const { return devices_.size() > 1; }

  /// Adds to `order` the keys that it lacks.
  std::map<std::string, Repeats> grouped(bool by_device, std::vector<std::string>& order) && {
    std::map<std::string, Repeats> groups;
    std::set<std::string> listed(order.begin(), order.end());
    for (CellRecord& cell : cells_) {
      const std::string key = (by_device ? cell.conditions.device + '/' : "") + cell.identity();
      if (listed.insert(key).second) order.push_back(key);
      groups[key].push_back(std::move(cell));
    }
    return groups;
  }

 private:
  std::set<std::string> devices_;
  std::vector<CellRecord> cells_;
};

struct Pairing {
  bool across_devices;  ///< The sides are devices, so that difference is the point.
  bool by_device;       ///< A side spans several, and a cell pairs with its own device's.
  const RunNoise& noise;

  std::string name_of(const CellRecord& cell) const {
    return (by_device ? cell.conditions.device + '/' : "") + cell.name;
  }
};

/// One metric on one side: its newest measurement, and the value in each run that was like that one.
struct Pooled {
  const Measurement* newest = nullptr;
  Conditions conditions;
  std::vector<double> values;
  std::optional<double> usual_jump;

  Pooled(const Repeats& repeats, const std::string& metric, const RunNoise& noise) {
    for (const CellRecord& cell : repeats) {
      const Measurement* found = cell.find(metric);
      if (found == nullptr) continue;
      if (newest == nullptr) {
        newest = found;
        conditions = cell.conditions;
        usual_jump = noise.usual_jump(cell, metric);
      }
      if (std::isfinite(found->value) && found->metric.unit == newest->metric.unit &&
          unlike(found->metric, conditions, cell.conditions).empty()) {
        values.push_back(found->value);
      }
    }
  }

  double value() const {
    return newest->metric.deterministic || values.empty() ? newest->value : median_of(values);
  }
};

void add_interval(StoredDifference& difference, const Pooled& a, const Pooled& b) {
  const Metric& metric = difference.metric;
  const double change = relative_change(difference.before, difference.after);
  if (metric.deterministic) {
    difference.interval =
        paired_interval(change, a.newest->samples, b.newest->samples, metric.aspect == Aspect::accuracy);
    difference.basis = difference.interval ? "windows" : "exact";
  } else if (const auto of_runs = unpaired_interval(change, a.values, b.values)) {
    difference.interval = of_runs;
    difference.basis = "runs";
  } else if (a.usual_jump && b.usual_jump && std::isfinite(change)) {
    difference.interval = log_interval(change, std::max(*a.usual_jump, *b.usual_jump));
    difference.basis = "history";
  } else if (const auto of_samples = unpaired_interval(change, a.newest->samples, b.newest->samples)) {
    difference.interval = of_samples;
    difference.basis = "samples";
  }
}

/// Better or worse needs the whole interval past the floor, and same needs all of it within.
std::string verdict_of(const StoredDifference& difference) {
  const Metric& metric = difference.metric;
  const double before = difference.before;
  const char* direction = metric.worse(before, difference.after) ? "worse" : "better";
  const bool differs = metric.differs(before, difference.after);
  if (metric.deterministic && !differs) return "same";
  if (!difference.interval) {
    if (metric.deterministic || !std::isfinite(before) || !std::isfinite(difference.after)) {
      return differs ? direction : "same";
    }
    return differs ? "inconclusive" : "same";
  }
  const auto [low, high] = *difference.interval;
  const bool low_differs = metric.differs(before, before + low * std::abs(before));
  const bool high_differs = metric.differs(before, before + high * std::abs(before));
  if (!low_differs && !high_differs) return "same";
  return low_differs && high_differs && low * high > 0 ? direction : "inconclusive";
}

StoredDifference compare_metric(const std::string& cell, Pooled a, const Pooled& b, bool across_devices) {
  StoredDifference difference{
      .cell = cell, .metric = b.newest->metric, .before = a.value(), .after = b.value()};
  if (const std::string& unit = a.newest->metric.unit; unit != difference.metric.unit) {
    difference.before = NAN;
    difference.note = fmt::format("unit '{}' vs '{}'", unit, difference.metric.unit);
  } else if (is_emulated_timing(difference.metric, a.conditions) ||
             is_emulated_timing(difference.metric, b.conditions)) {
    difference.verdict = "emulated";
    difference.note = (b.conditions.emulator.empty() ? a : b).conditions.emulator;
    return difference;
  } else {
    if (across_devices) {
      // Each device has its own system and cores, and a cell that fixes its threads has them in its identity.
      a.conditions.device = b.conditions.device;
      a.conditions.os = b.conditions.os;
      a.conditions.threads = b.conditions.threads;
      a.conditions.method = b.conditions.method;
    }
    add_interval(difference, a, b);
    difference.note = unlike(difference.metric, a.conditions, b.conditions);
  }
  difference.verdict = difference.note.empty() ? verdict_of(difference) : "unlike";
  return difference;
}

std::optional<StoredDifference> compare_status(const Repeats& a, const Repeats& b, const Pairing& pairing) {
  const auto status = [](const Repeats& cell) {
    return cell.empty() ? "absent" : to_string(cell.front().status);
  };
  if (status(a) == status(b)) return {};
  const char* verdict = a.empty() || b.empty() ? "unlike"
                        : status(a) == "ok"    ? "worse"
                        : status(b) == "ok"    ? "better"
                                               : "unlike";
  return StoredDifference{.cell = pairing.name_of((b.empty() ? a : b).front()),
                          .metric = {.name = "status"},
                          .verdict = verdict,
                          .note = fmt::format("{}, then {}", status(a), status(b))};
}

void compare_cell(const Repeats& a, const Repeats& b, const Pairing& pairing,
                  std::vector<StoredDifference>& differences) {
  if (pairing.across_devices && (a.empty() || b.empty())) return;
  if (auto status = compare_status(a, b, pairing)) differences.push_back(std::move(*status));
  if (b.empty()) return;
  for (const Measurement& measurement : b.front().measurements) {
    const Pooled before(a, measurement.metric.name, pairing.noise);
    const Pooled after(b, measurement.metric.name, pairing.noise);
    if (before.newest == nullptr || (pairing.across_devices && is_of_export(measurement.metric))) continue;
    differences.push_back(compare_metric(pairing.name_of(b.front()), before, after, pairing.across_devices));
  }
}

/// Nothing when the sides share no cell.
std::optional<StoredComparison> compare_sides(const Store& store, const std::string& a, const std::string& b,
                                              const RunNoise& noise) {
  const Side side_a = find_side(store, a, b);
  const Side side_b = find_side(store, b, a);
  const bool across_devices = !side_a.device.empty() && !side_b.device.empty();
  StoredComparison comparison{.a = side_a.label, .b = side_b.label};
  if (across_devices) std::tie(comparison.device_a, comparison.device_b) = std::pair(a, b);
  const RunRecord& run_a = side_a.runs.front();
  const RunRecord& run_b = side_b.runs.front();
  if (across_devices && (run_a.commit != run_b.commit || run_a.uncommitted != run_b.uncommitted)) {
    comparison.notes.emplace_back("The devices ran different code, which may explain a difference.");
  }

  SideCells loaded_a(store, side_a);
  SideCells loaded_b(store, side_b);
  const bool by_device = loaded_a.spans_devices() || loaded_b.spans_devices();
  std::vector<std::string> order;
  auto cells_a = std::move(loaded_a).grouped(by_device, order);
  auto cells_b = std::move(loaded_b).grouped(by_device, order);
  if (order.size() == cells_a.size() + cells_b.size()) return std::nullopt;
  const Pairing pairing{across_devices, by_device, noise};
  for (const std::string& key : order) {
    compare_cell(cells_a[key], cells_b[key], pairing, comparison.differences);
  }

  if (std::ranges::any_of(comparison.differences, &StoredDifference::is_tentative)) {
    comparison.notes.emplace_back(
        "A single run cannot show how much runs differ, so a verdict with a question mark may be noise. "
        "Repeat the runs, or confirm it with `assay gate`.");
  }
  return comparison;
}

}  // namespace

std::vector<std::string> StoredComparison::accuracy_differs() const {
  std::vector<std::string> cells;
  for (const StoredDifference& difference : differences) {
    const Aspect aspect = difference.metric.aspect;
    // Perplexity and kl move with any error; top-1 also with one close call.
    const bool is_accuracy = aspect == Aspect::accuracy || difference.metric.name == "kl";
    const bool differs = difference.verdict != "same" && difference.verdict != "unlike";
    if (is_accuracy && differs && (cells.empty() || cells.back() != difference.cell))
      cells.push_back(difference.cell);
  }
  return cells;
}

StoredComparison compare_stored(const Store& store, const std::string& a, const std::string& b) {
  if (auto comparison = compare_sides(store, a, b, RunNoise(load_history(store))))
    return std::move(*comparison);
  throw std::invalid_argument(fmt::format("'{}' and '{}' have no cell in common", a, b));
}

std::vector<StoredComparison> compare_devices(const Store& store, const History& history) {
  std::vector<std::string> devices;
  for (const bool emulated : {false, true}) {
    for (const CellHistory& cell : history.cells) {
      if (history.conditions[cell.entries.back().conditions].emulator.empty() == emulated) continue;
      if (!cell.device.empty() && std::ranges::count(devices, cell.device) == 0)
        devices.push_back(cell.device);
    }
  }
  if (devices.size() < 2) return {};
  const RunNoise noise(history);
  std::vector<StoredComparison> comparisons;
  for (const std::string& other : std::span(devices).subspan(1)) {
    if (auto comparison = compare_sides(store, devices.front(), other, noise))
      comparisons.push_back(std::move(*comparison));
  }
  return comparisons;
}

}  // namespace assay
