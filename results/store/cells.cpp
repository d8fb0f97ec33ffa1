#include <fmt/core.h>

#include <algorithm>

#include "assay/results/store/encoding.h"
#include "assay/results/store/query.h"
#include "assay/results/store/store.h"

namespace assay {
namespace {

/// The id of the row that `select` finds, after running `insert` if there is none. Both take `values`.
template <class... Values>
std::int64_t key_of(const Store& store, const char* select, const char* insert, const Values&... values) {
  if (const std::int64_t key = Query(store, select, values...).run(); key != 0) return key;
  Query(store, insert, values...).run();
  return Query(store, select, values...).run();
}

std::int64_t cell_key(const Store& store, const CellRecord& cell) {
  return key_of(store, "SELECT id FROM cells WHERE (identity, settings) = (?, ?)",
                "INSERT INTO cells VALUES (NULL, ?1, ?2) ON CONFLICT DO UPDATE SET settings = ?2",
                cell.identity(), encode(cell.settings));
}

std::int64_t conditions_key(const Store& store, const Conditions& conditions) {
  return key_of(store,
                "SELECT id FROM conditions "
                "WHERE (device, os, threads, text, method, reference, emulator) = (?, ?, ?, ?, ?, ?, ?)",
                "INSERT INTO conditions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", conditions.device, conditions.os,
                conditions.threads, conditions.text, conditions.method, conditions.reference,
                conditions.emulator);
}

/// The latest declaration wins, so that a changed floor does not split a metric's history.
std::int64_t metric_key(const Store& store, const Metric& metric) {
  return key_of(store,
                "SELECT id FROM metrics "
                "WHERE (name, unit, better, aspect, deterministic, floor, absolute_floor, title) = (?, ?, ?, "
                "?, ?, ?, ?, ?)",
                "INSERT INTO metrics VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE "
                "SET aspect = ?4, deterministic = ?5, floor = ?6, absolute_floor = ?7, title = ?8",
                metric.name, metric.unit, std::string(to_string(metric.better)),
                std::string(to_string(metric.aspect)), int{metric.deterministic}, metric.floor,
                metric.absolute_floor, metric.title);
}

/// Adds cells to one run, within a transaction. Neighbours mostly share their conditions and metrics, so it
/// remembers the keys of the last.
class CellWriter {
 public:
  CellWriter(const Store& store, const std::string& run_id)
      : store_(store), run_key_(run_key(store, run_id)), run_(store.run_with_id(run_id).value()) {}

  void add(const CellRecord& cell) {
    const std::int64_t key = cell_key(store_, cell);
    Conditions conditions = cell.conditions;
    if (conditions.device.empty()) conditions.device = run_.device;
    if (conditions.os.empty() && conditions.device == run_.device) conditions.os = run_.os;
    if (conditions_.second == 0 || conditions_.first != conditions)
      conditions_ = {conditions, conditions_key(store_, conditions)};

    const auto earlier = Query(store_,
                               "SELECT results.id FROM results JOIN conditions ON conditions.id = conditions "
                               "WHERE run = ? AND cell = ? AND device = ?",
                               run_key_, key, conditions.device)
                             .all([](Query& row) { return row.integer(); });
    for (const std::int64_t result : earlier) Query(store_, "DELETE FROM results WHERE id = ?", result).run();
    Query(store_, "INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", run_key_, key,
          conditions_.second, std::string(to_string(cell.status)), cell.name, cell.stage, cell.message,
          cell.resume_key)
        .run();
    const std::int64_t result = store_.database().getLastInsertRowid();
    add_measurements(result, cell);
    if (cell.stages.empty() && cell.trace.empty() && cell.log.empty() && cell.detail.empty()) return;
    Query(store_, "INSERT INTO diagnostics VALUES (?, ?, ?, ?, ?)", result, encode(cell.stages),
          encode(cell.trace), cell.log, cell.detail)
        .run();
  }

 private:
  void add_measurements(std::int64_t result, const CellRecord& cell) {
    for (const Measurement& measurement : cell.measurements) {
      const Metric& metric = measurement.metric;
      if (cell.find(metric.name) != &measurement)
        throw std::invalid_argument(fmt::format("cell {} has two values of {}", cell.name, metric.name));
      auto& [declared, key] = metrics_[metric.name];
      if (key == 0 || declared != metric) key = metric_key(store_, declared = metric);
      Query(store_, "INSERT INTO readings VALUES (?, ?, ?)", result, key, measurement.value).run();
      if (measurement.samples.empty()) continue;
      Query(store_, "INSERT INTO samples VALUES (?, ?, ?)", result, key, encode(measurement.samples)).run();
    }
  }

  const Store& store_;
  std::int64_t run_key_;
  RunRecord run_;
  std::pair<Conditions, std::int64_t> conditions_{};
  std::map<std::string, std::pair<Metric, std::int64_t>> metrics_;
};

std::vector<Measurement> read_measurements(const Store& store, std::int64_t result) {
  const std::string sql = fmt::format(
      "SELECT {}, value, ifnull(samples, '[]') FROM readings JOIN metrics ON metrics.id = readings.metric "
      "LEFT JOIN samples USING (result, metric) WHERE result = ?",
      metric_columns);
  std::vector<Measurement> measurements = Query(store, sql, result).all([](Query& row) {
    return Measurement{read_metric(row), row.real(), decode_samples(row.text())};
  });
  std::ranges::sort(measurements, shown_before, &Measurement::metric);
  return measurements;
}

}  // namespace

void Store::add_cells(const std::string& run_id, std::span<const CellRecord> cells) {
  transaction([&] {
    CellWriter writer(*this, run_id);
    for (const CellRecord& cell : cells) writer.add(cell);
  });
}

std::vector<CellRecord> Store::cells(const std::string& run_id) const {
  const std::string sql = fmt::format(R"sql(
      SELECT name, settings, status, stage, message, {}, results.id, resume_key,
             ifnull(stages, '[]'), ifnull(trace, '[]'), log, detail
      FROM results
      JOIN cells ON cells.id = results.cell
      JOIN conditions ON conditions.id = results.conditions
      LEFT JOIN diagnostics ON diagnostics.result = results.id
      WHERE run = ? ORDER BY results.id)sql",
                                      conditions_columns);
  std::vector<CellRecord> cells;
  snapshot([&] {
    cells = Query(*this, sql, run_key(*this, run_id)).all([&](Query& row) {
      return CellRecord{.name = row.text(),
                        .settings = decode_settings(row.text()),
                        .status = parse_cell_status(row.text()),
                        .stage = row.text(),
                        .message = row.text(),
                        .conditions = read_conditions(row),
                        .measurements = read_measurements(*this, row.integer()),
                        .resume_key = row.text(),
                        .stages = decode_stages(row.text()),
                        .trace = decode_trace(row.text()),
                        .log = row.text(),
                        .detail = row.text()};
    });
  });
  return cells;
}

}  // namespace assay
