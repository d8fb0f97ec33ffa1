#include "assay/results/interchange/import.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "assay/results/interchange/readers.h"
#include "assay/results/store/query.h"

namespace assay {
namespace {

/// The measurements that earlier imports stored. Each can be claimed once, since a file may repeat a value.
class KnownMeasurements {
 public:
  KnownMeasurements(const Store& store, UnixTime earliest, UnixTime latest) {
    Query row(store, R"sql(
        SELECT started, commit_id, runs.device, identity, metrics.name, unit, value FROM runs
        JOIN results ON results.run = runs.id
        JOIN cells ON cells.id = results.cell
        LEFT JOIN readings ON readings.result = results.id
        LEFT JOIN metrics ON metrics.id = readings.metric
        WHERE kind = 'import' AND started BETWEEN ? AND ?)sql",
              earliest, latest);
    while (row.next()) {
      keys_.insert(
          {row.integer(), row.text(), row.text(), row.text(), row.text(), row.text(), exactly(row.real())});
    }
  }

  bool claim(const RunRecord& run, const std::string& cell, const Measurement& measurement) {
    const Metric& metric = measurement.metric;
    return !keys_
                .extract({run.started, run.commit, run.device, cell, metric.name, metric.unit,
                          exactly(measurement.value)})
                .empty();
  }

 private:
  /// As text, NaN equals itself. Adding 0 drops the sign of -0, as SQLite does.
  static std::string exactly(double value) { return std::isnan(value) ? "" : fmt::format("{}", value + 0.0); }

  std::multiset<
      std::tuple<UnixTime, std::string, std::string, std::string, std::string, std::string, std::string>>
      keys_;
};

/// Takes the known measurements out of a cell. False when nothing is left to store.
bool keep_new(const RunRecord& run, CellRecord& cell, KnownMeasurements& known, ImportCounts& counts) {
  const std::string identity = cell.identity();
  if (cell.measurements.empty()) {
    const bool is_new = !known.claim(run, identity, {.value = NAN});
    ++(is_new ? counts.added : counts.known);
    return is_new;
  }
  counts.known +=
      std::erase_if(cell.measurements, [&](const Measurement& m) { return known.claim(run, identity, m); });
  counts.added += cell.measurements.size();
  return !cell.measurements.empty();
}

}  // namespace

Metric imported_metric(const std::string& name, const std::string& unit, std::optional<Better> better) {
  const Metric* own = find_metric(name);
  if (own != nullptr && (unit.empty() || unit == own->unit)) return *own;
  const bool is_rate = unit.ends_with("/s") || name.ends_with("/s") || name.ends_with("_per_second") ||
                       name.ends_with("_tok_s");
  return {.name = name, .unit = unit, .better = better.value_or(is_rate ? Better::higher : Better::lower)};
}

std::vector<ImportedRun> read_import(std::string_view text, const ImportOptions& options) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) throw std::invalid_argument("it is empty");
  const bool is_json = text[first] == '{' || text[first] == '[';
  std::vector<ImportedRun> runs =
      is_json ? read_json_results(text, options) : read_csv_results(text, options);
  std::erase_if(runs, [](const ImportedRun& imported) { return imported.cells.empty(); });
  if (runs.empty()) throw std::invalid_argument("it holds no results");
  for (auto& [run, cells] : runs) {
    run.kind = RunKind::import;
    run.matrix = options.name;
    // A start of 0 would mean "now" to the store, and so differ at each import.
    run.finished = run.started = std::max<UnixTime>(run.started, 1);
    if (!options.commit.empty()) run.commit = options.commit;
    if (!options.device.empty()) run.device = options.device;
    if (run.device.empty()) run.device = "imported";
  }
  return runs;
}

ImportCounts store_import(Store& store, std::vector<ImportedRun> runs) {
  ImportCounts counts;
  if (runs.empty()) return counts;
  std::ranges::stable_sort(runs, {}, [](const ImportedRun& imported) { return imported.run.started; });
  store.transaction([&] {
    KnownMeasurements known(store, runs.front().run.started, runs.back().run.started);
    for (auto& [run, cells] : runs) {
      std::vector<CellRecord> fresh;
      for (CellRecord& cell : cells) {
        if (keep_new(run, cell, known, counts)) fresh.push_back(std::move(cell));
      }
      if (!fresh.empty()) store.add_cells(store.begin_run(run).id, fresh);
    }
  });
  return counts;
}

}  // namespace assay
