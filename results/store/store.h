#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "assay/results/record.h"

namespace SQLite {
class Database;
class Statement;
}  // namespace SQLite

namespace assay {

/// Which runs to list. An empty field matches every run.
struct RunFilter {
  std::vector<RunKind> kinds;
  std::string matrix;
  std::string device;  ///< The run's own, or that of any of its cells.
  std::string commit;  ///< A prefix.
  int limit = 0;
};

/// The kinds of run that make up history.
inline const std::vector<RunKind> history_kinds{RunKind::run, RunKind::nightly, RunKind::import};

/// The results database. Several processes may have it open; a Store belongs to one thread at a time.
/// A write that fails, for instance on a full disk, throws std::runtime_error and changes nothing.
class Store {
 public:
  /// With `copy`, the file is only read, and the store is a temporary copy of it.
  enum class Open { or_create, existing, copy };

  /// Brings an older schema up to date. Throws std::invalid_argument, leaving the file untouched, when it
  /// is not Assay's or was written by a newer Assay.
  explicit Store(const std::filesystem::path& path, Open mode = Open::or_create);
  Store(Store&&) noexcept;
  ~Store();

  /// Stores a run and returns it, with a new `id` and the time `started` unless it had them.
  RunRecord begin_run(RunRecord run);
  /// Stores cells in one transaction. Each replaces the run's earlier result for that cell and device.
  void add_cells(const std::string& run_id, std::span<const CellRecord> cells);
  void add_cell(const std::string& run_id, const CellRecord& cell) { add_cells(run_id, {&cell, 1}); }
  void finish_run(const std::string& run_id, UnixTime time = unix_now());

  /// The most recently started first.
  std::vector<RunRecord> runs(const RunFilter& filter = {}) const;
  std::optional<RunRecord> run_with_id(const std::string& id) const;
  /// The run that a user means by "latest" (or ""), "latest~2", a prefix of its id, or a prefix of a commit
  /// (that commit's latest run). Throws std::invalid_argument when there is none, or several.
  RunRecord find_run(const std::string& name) const;
  /// A run's cells, in the order they were added.
  std::vector<CellRecord> cells(const std::string& run_id) const;

  /// Makes the writes in `work` one transaction. May be nested.
  void transaction(const std::function<void()>& work);
  /// Lets the queries in `work` see one state of the database, whatever other processes write.
  void snapshot(const std::function<void()>& work) const;

  const std::filesystem::path& path() const { return path_; }
  /// For queries that live in other files; store/schema.cpp has the tables.
  SQLite::Database& database() const { return *database_; }

 private:
  friend class Query;
  using Statements = std::multimap<std::string, std::unique_ptr<SQLite::Statement>>;

  std::filesystem::path path_;
  std::unique_ptr<SQLite::Database> database_;
  mutable Statements idle_;  ///< By their SQL. Compiling a statement costs far more than running it.
};

}  // namespace assay
