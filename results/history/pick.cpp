#include "assay/results/history/pick.h"

#include <algorithm>
#include <cmath>

namespace assay {
namespace {

void add_total_memory(CellRecord& record) {
  const Measurement* host = record.find("run_peak_bytes");
  const Measurement* accelerator = record.find("device_peak_bytes");
  if (host == nullptr) return;
  record.measurements.push_back({{.name = total_memory_metric, .unit = "B", .aspect = Aspect::memory},
                                 host->value + (accelerator != nullptr ? accelerator->value : 0)});
}

CellRecord latest_record(const History& history, const CellHistory& cell) {
  const HistoryEntry& entry = cell.entries.back();
  CellRecord record{.name = cell.name,
                    .settings = cell.settings,
                    .status = entry.status,
                    .conditions = history.conditions[entry.conditions]};
  const bool emulated = !record.conditions.emulator.empty();
  for (const auto& [index, values] : cell.series) {
    const Metric& metric = history.metrics[index];
    if (std::isfinite(values.back()) && (metric.deterministic || !emulated))
      record.measurements.push_back({metric, values.back()});
  }
  add_total_memory(record);
  return record;
}

bool is_candidate(const CellRecord& record, const PickQuestion& question) {
  return record.status == CellStatus::ok && record.settings.contains("model") &&
         record.find(question.best) != nullptr &&
         std::ranges::all_of(question.limits,
                             [&](const PickLimit& limit) { return record.find(limit.metric); });
}

std::vector<std::string> contest_of(const CellRecord& record) {
  std::vector<std::string> contest{record.conditions.device, record.conditions.text};
  for (const char* key : {"model", "prompt", "generate", "depth"})
    contest.push_back(record.settings.contains(key) ? record.settings.at(key) : "");
  return contest;
}

std::vector<PickLimit> missed_limits(const CellRecord& record, std::vector<PickLimit> limits) {
  std::erase_if(limits, [&](const PickLimit& limit) {
    const Measurement& measured = *record.find(limit.metric);
    return !measured.metric.worse(limit.worst, measured.value);
  });
  return limits;
}

/// Lower is better: first how far the cell is past its limits, then the deciding metric.
std::pair<double, double> rank(const CellRecord& record, const PickQuestion& question) {
  double excess = 0;
  for (const auto& [metric, worst] : missed_limits(record, question.limits))
    excess += std::abs(relative_change(worst, record.find(metric)->value));
  const Measurement& deciding = *record.find(question.best);
  return {excess, deciding.metric.better == Better::lower ? deciding.value : -deciding.value};
}

}  // namespace

std::vector<Pick> pick_recipes(const History& history, const PickQuestion& question) {
  std::map<std::vector<std::string>, std::vector<CellRecord>> contests;
  for (const CellHistory& cell : history.cells) {
    CellRecord record = latest_record(history, cell);
    if (is_candidate(record, question)) contests[contest_of(record)].push_back(std::move(record));
  }
  std::vector<Pick> picks;
  for (const auto& [contest, records] : contests) {
    const auto best =
        std::ranges::min_element(records, {}, [&](const CellRecord& each) { return rank(each, question); });
    const auto within = std::ranges::count_if(
        records, [&](const CellRecord& each) { return missed_limits(each, question.limits).empty(); });
    picks.push_back({*best, missed_limits(*best, question.limits), static_cast<int>(records.size()),
                     static_cast<int>(within)});
  }
  return picks;
}

}  // namespace assay
