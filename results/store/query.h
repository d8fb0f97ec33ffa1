#pragma once

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>
#include <SQLiteCpp/VariadicBind.h>

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "assay/results/store/store.h"

namespace assay {

/// A statement with its parameters bound. Each accessor reads the next column of the current row, so a
/// braced initializer can list a record's fields in the order they were selected.
class Query {
 public:
  template <class... Parameters>
  Query(const Store& store, const std::string& sql, const Parameters&... parameters)
      : store_(store), held_(take(store, sql)), statement_(*held_.mapped()) {
    if constexpr (sizeof...(parameters) > 0) SQLite::bind(statement_, parameters...);
  }
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;

  ~Query() {
    statement_.tryReset();
    store_.idle_.insert(std::move(held_));
  }

  /// Moves to the next row; false after the last.
  bool next() {
    column_ = 0;
    return statement_.executeStep();
  }

  /// Runs to the end, and returns the first column of the last row, such as a RETURNING clause's id.
  std::int64_t run() {
    std::int64_t result = 0;
    while (next()) result = integer();
    return result;
  }

  /// What `read` makes of each row.
  template <class Read>
  auto all(Read read) {
    std::vector<decltype(read(*this))> records;
    while (next()) records.push_back(read(*this));
    return records;
  }

  std::string text() { return statement_.getColumn(column_++).getString(); }
  std::int64_t integer() { return statement_.getColumn(column_++).getInt64(); }

  /// SQLite stores NaN as NULL.
  double real() {
    const SQLite::Column column = statement_.getColumn(column_++);
    return column.isNull() ? NAN : column.getDouble();
  }

 private:
  static Store::Statements::node_type take(const Store& store, const std::string& sql) {
    if (auto idle = store.idle_.extract(sql)) return idle;
    return store.idle_.extract(
        store.idle_.emplace(sql, std::make_unique<SQLite::Statement>(store.database(), sql)));
  }

  const Store& store_;
  Store::Statements::node_type held_;
  SQLite::Statement& statement_;
  int column_ = 0;
};

// Readers of the records that more than one query selects, each after the columns that it reads.

constexpr const char* run_columns =
    "runs.uuid, runs.kind, runs.matrix, runs.started, runs.finished, runs.commit_id, runs.subject, "
    "runs.commit_time, runs.repository, runs.uncommitted, runs.device, runs.os, runs.detail";

inline RunRecord read_run(Query& row) {
  return {row.text(),    parse_run_kind(row.text()),
          row.text(),    row.integer(),
          row.integer(), row.text(),
          row.text(),    row.integer(),
          row.text(),    row.text(),
          row.text(),    row.text(),
          row.text()};
}

constexpr const char* metric_columns =
    "metrics.name, metrics.unit, metrics.better, metrics.aspect, metrics.deterministic, metrics.floor, "
    "metrics.absolute_floor, metrics.title";

inline Metric read_metric(Query& row) {
  return {row.text(),
          row.text(),
          parse_better(row.text()),
          parse_aspect(row.text()),
          row.integer() != 0,
          row.real(),
          row.real(),
          row.text()};
}

constexpr const char* conditions_columns =
    "conditions.device, conditions.os, conditions.threads, conditions.text, conditions.method, "
    "conditions.reference, conditions.emulator";

inline Conditions read_conditions(Query& row) {
  return {row.text(), row.text(), static_cast<int>(row.integer()), row.text(), row.text(),
          row.text(), row.text()};
}

/// The key by which other tables refer to a run. Throws std::invalid_argument when there is no such run.
std::int64_t run_key(const Store& store, const std::string& run_id);

}  // namespace assay
