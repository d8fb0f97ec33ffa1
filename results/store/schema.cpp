#include "assay/results/store/schema.h"

#include <fmt/core.h>

#include <array>

#include "assay/results/store/query.h"

namespace assay {
namespace {

// History is two sequential scans: of `results_by_run`, and of `readings`, which holds nothing but numbers.
// Everything bulky lives in `samples` and `diagnostics`, which history never opens.
constexpr const char* results_script = R"sql(
CREATE TABLE runs (
  id INTEGER PRIMARY KEY,
  uuid TEXT NOT NULL UNIQUE,
  kind TEXT NOT NULL,
  matrix TEXT NOT NULL,
  started INTEGER NOT NULL,
  finished INTEGER NOT NULL DEFAULT 0,
  commit_id TEXT NOT NULL DEFAULT '',
  subject TEXT NOT NULL DEFAULT '',
  commit_time INTEGER NOT NULL DEFAULT 0,
  repository TEXT NOT NULL DEFAULT '',
  uncommitted TEXT NOT NULL DEFAULT '',
  device TEXT NOT NULL DEFAULT '',
  os TEXT NOT NULL DEFAULT '',
  detail TEXT NOT NULL DEFAULT ''
);
CREATE TABLE cells (
  id INTEGER PRIMARY KEY,
  identity TEXT NOT NULL UNIQUE,
  settings TEXT NOT NULL
);
CREATE TABLE conditions (
  id INTEGER PRIMARY KEY,
  device TEXT NOT NULL,
  os TEXT NOT NULL,
  threads INTEGER NOT NULL,
  text TEXT NOT NULL,
  method TEXT NOT NULL,
  reference TEXT NOT NULL,
  UNIQUE (device, os, threads, text, method, reference)
);
CREATE TABLE metrics (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  unit TEXT NOT NULL,
  better TEXT NOT NULL,
  aspect TEXT NOT NULL,
  deterministic INTEGER NOT NULL,
  floor REAL NOT NULL,
  absolute_floor REAL NOT NULL,
  title TEXT NOT NULL,
  UNIQUE (name, unit, better)
);
CREATE TABLE results (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
  cell INTEGER NOT NULL REFERENCES cells,
  conditions INTEGER NOT NULL REFERENCES conditions,
  status TEXT NOT NULL,
  name TEXT NOT NULL,
  stage TEXT NOT NULL DEFAULT '',
  message TEXT NOT NULL DEFAULT '',
  resume_key TEXT NOT NULL DEFAULT ''
);
CREATE INDEX results_by_run ON results (run, cell, conditions, status);
CREATE TABLE readings (
  result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
  metric INTEGER NOT NULL REFERENCES metrics,
  value REAL,
  PRIMARY KEY (result, metric)
) WITHOUT ROWID;
CREATE TABLE samples (
  result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
  metric INTEGER NOT NULL REFERENCES metrics,
  samples TEXT NOT NULL,
  UNIQUE (result, metric)
);
CREATE TABLE diagnostics (
  result INTEGER PRIMARY KEY REFERENCES results ON DELETE CASCADE,
  stages TEXT NOT NULL,
  trace TEXT NOT NULL,
  log TEXT NOT NULL,
  detail TEXT NOT NULL
);
CREATE VIEW measurements AS
  SELECT runs.uuid AS run, runs.kind, runs.matrix, runs.started AS time, runs.commit_id, runs.commit_time,
         runs.uncommitted, conditions.device, conditions.os, conditions.threads, results.name AS cell,
         cells.settings, results.status, metrics.name AS metric, metrics.unit, readings.value, samples.samples
  FROM results
  JOIN runs ON runs.id = results.run
  JOIN cells ON cells.id = results.cell
  JOIN conditions ON conditions.id = results.conditions
  LEFT JOIN readings ON readings.result = results.id
  LEFT JOIN metrics ON metrics.id = readings.metric
  LEFT JOIN samples ON samples.result = results.id AND samples.metric = readings.metric;
)sql";

constexpr const char* triage_script = R"sql(
CREATE TABLE baselines (
  id INTEGER PRIMARY KEY,
  matrix TEXT NOT NULL,
  device TEXT NOT NULL,
  run TEXT NOT NULL REFERENCES runs (uuid),
  reference TEXT NOT NULL,
  reason TEXT NOT NULL,
  pinned INTEGER NOT NULL
);
CREATE TABLE alerts (
  id INTEGER PRIMARY KEY,
  matrix TEXT NOT NULL,
  device TEXT NOT NULL,
  cell TEXT NOT NULL,
  metric TEXT NOT NULL,
  state TEXT NOT NULL,
  first_run TEXT NOT NULL,
  last_run TEXT NOT NULL,
  muted_until INTEGER NOT NULL,
  value_before REAL,
  value_after REAL,
  effect REAL,
  low REAL,
  high REAL,
  cause TEXT NOT NULL,
  culprit TEXT NOT NULL,
  culprit_subject TEXT NOT NULL,
  detail TEXT NOT NULL
);
CREATE TABLE probes (
  id INTEGER PRIMARY KEY,
  search TEXT NOT NULL,
  commit_id TEXT NOT NULL,
  outcome TEXT NOT NULL,
  run TEXT NOT NULL,
  detail TEXT NOT NULL,
  time INTEGER NOT NULL
);
CREATE INDEX probes_by_search ON probes (search);
)sql";

// SQLite cannot alter a UNIQUE constraint, so the table is made again, with the same ids.
constexpr const char* emulator_script = R"sql(
PRAGMA defer_foreign_keys = ON;
CREATE TEMPORARY TABLE old_conditions AS SELECT * FROM conditions;
DROP VIEW measurements;
DROP TABLE conditions;
CREATE TABLE conditions (
  id INTEGER PRIMARY KEY,
  device TEXT NOT NULL,
  os TEXT NOT NULL,
  threads INTEGER NOT NULL,
  text TEXT NOT NULL,
  method TEXT NOT NULL,
  reference TEXT NOT NULL,
  emulator TEXT NOT NULL DEFAULT '',
  UNIQUE (device, os, threads, text, method, reference, emulator)
);
INSERT INTO conditions SELECT *, '' FROM old_conditions;
DROP TABLE old_conditions;
CREATE VIEW measurements AS
  SELECT runs.uuid AS run, runs.kind, runs.matrix, runs.started AS time, runs.commit_id, runs.commit_time,
         runs.uncommitted, conditions.device, conditions.os, conditions.threads, results.name AS cell,
         cells.settings, results.status, metrics.name AS metric, metrics.unit, readings.value, samples.samples,
         conditions.emulator
  FROM results
  JOIN runs ON runs.id = results.run
  JOIN cells ON cells.id = results.cell
  JOIN conditions ON conditions.id = results.conditions
  LEFT JOIN readings ON readings.result = results.id
  LEFT JOIN metrics ON metrics.id = readings.metric
  LEFT JOIN samples ON samples.result = results.id AND samples.metric = readings.metric;
)sql";

std::size_t checked_version(const Store& store, std::size_t newest) {
  const std::int64_t application = Query(store, "PRAGMA application_id").run();
  const std::int64_t version = Query(store, "PRAGMA user_version").run();
  const bool blank =
      application == 0 && version == 0 && Query(store, "SELECT count(*) FROM sqlite_master").run() == 0;
  if (!blank && application != assay_application_id) {
    throw std::invalid_argument(
        fmt::format("{} is another program's database, and was left as it is; choose another file with --db",
                    store.path().string()));
  }
  if (static_cast<std::size_t>(version) > newest) {
    throw std::invalid_argument(
        fmt::format("{} was written by a newer Assay (schema {}; this one reads up to {}), and was left as "
                    "it is; upgrade Assay",
                    store.path().string(), version, newest));
  }
  return version;
}

}  // namespace

std::span<const char* const> migrations() {
  static constexpr std::array scripts{results_script, triage_script, emulator_script};
  return scripts;
}

void migrate(Store& store, std::span<const char* const> scripts) {
  bool current = false;
  store.snapshot([&] { current = checked_version(store, scripts.size()) == scripts.size(); });
  if (current) return;
  store.transaction([&] {
    // Another process may have got here first, so look again now that the lock is ours.
    for (const char* script : scripts.subspan(checked_version(store, scripts.size())))
      store.database().exec(script);
    store.database().exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                      assay_application_id, scripts.size()));
  });
}

}  // namespace assay
