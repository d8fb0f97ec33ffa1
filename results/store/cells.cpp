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

Conditions with_device(const Store& store, std::int64_t run, Conditions conditions) {
  Query row(store, "SELECT device, os FROM runs WHERE id = ?", run);
  row.next();
  const std::string device = row.text();
  if (conditions.device.empty()) conditions.device = device;
  if (conditions.os.empty() && conditions.device == device) conditions.os = row.text();
  return conditions;
}

void add_measurements(const Store& store, std::int64_t result, const CellRecord& cell) {
  for (const Measurement& measurement : cell.measurements) {
    if (cell.find(measurement.metric.name) != &measurement) {
      throw std::invalid_argument(
          fmt::format("cell {} has two values of {}", cell.name, measurement.metric.name));
    }
    const std::int64_t metric = metric_key(store, measurement.metric);
    Query(store, "INSERT INTO readings VALUES (?, ?, ?)", result, metric, measurement.value).run();
    if (measurement.samples.empty()) continue;
    Query(store, "INSERT INTO samples VALUES (?, ?, ?)", result, metric, encode(measurement.samples)).run();
  }
}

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

void Store::add_cell(const std::string& run_id, const CellRecord& cell) {
  transaction([&] {
    const std::int64_t run = run_key(*this, run_id);
    const std::int64_t key = cell_key(*this, cell);
    const Conditions conditions = with_device(*this, run, cell.conditions);
    Query(*this,
          "DELETE FROM results WHERE run = ? AND cell = ? "
          "AND conditions IN (SELECT id FROM conditions WHERE device = ?)",
          run, key, conditions.device)
        .run();
    Query(*this, "INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", run, key,
          conditions_key(*this, conditions), std::string(to_string(cell.status)), cell.name, cell.stage,
          cell.message, cell.resume_key)
        .run();
    const std::int64_t result = database_->getLastInsertRowid();
    add_measurements(*this, result, cell);
    Query(*this, "INSERT INTO diagnostics VALUES (?, ?, ?, ?, ?)", result, encode(cell.stages),
          encode(cell.trace), cell.log, cell.detail)
        .run();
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
