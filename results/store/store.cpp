#include "assay/results/store/store.h"

#include <SQLiteCpp/Backup.h>
#include <SQLiteCpp/Transaction.h>
#include <fmt/core.h>
#include <sqlite3.h>

#include "assay/results/store/query.h"
#include "assay/results/store/schema.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

/// Long enough to outwait another process's report on years of history.
constexpr int lock_wait_ms = 5 * 60 * 1000;

/// Names the file, and tells a bad file from a failing machine.
[[noreturn]] void explain(const fs::path& path, const SQLite::Exception& error) {
  const std::string message = fmt::format("{}: {}", path.string(), error.what());
  switch (error.getErrorCode()) {
    case SQLITE_NOTADB:
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
      throw std::invalid_argument(message + "; choose another file with --db");
    case SQLITE_CORRUPT:
      throw std::invalid_argument(message + "; restore it from a copy, or try sqlite3's .recover");
    default:
      throw std::runtime_error(message + "; what was stored before is intact");
  }
}

std::unique_ptr<SQLite::Database> open_database(const std::string& name) {
  return std::make_unique<SQLite::Database>(
      name, SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE | SQLite::OPEN_NOMUTEX, lock_wait_ms);
}

/// SQLite keeps a database without a name in a file that it deletes itself.
std::unique_ptr<SQLite::Database> temporary_copy(SQLite::Database& original) {
  std::unique_ptr<SQLite::Database> copy = open_database("");
  const int outcome = SQLite::Backup(*copy, original).executeStep();
  if (outcome != SQLITE_DONE) throw SQLite::Exception(sqlite3_errstr(outcome), outcome);
  return copy;
}

void within_transaction(const Store& store, SQLite::TransactionBehavior behavior,
                        const std::function<void()>& work) {
  if (sqlite3_get_autocommit(store.database().getHandle()) == 0) return work();
  try {
    SQLite::Transaction transaction(store.database(), behavior);
    work();
    transaction.commit();
  } catch (const SQLite::Exception& error) {
    explain(store.path(), error);
  }
}

}  // namespace

// The journal is SQLite's default one rather than a write-ahead log: the database stays a single file that
// CI can cache, and works on a network share.
Store::Store(const fs::path& path, Open mode) : path_(path) {
  if (path.empty()) throw std::invalid_argument("the database's name is empty; give a file to --db");
  if (mode != Open::or_create && !fs::exists(path)) {
    throw std::invalid_argument(fmt::format(
        "{} does not exist; make it with `assay run` or `assay import`, or name another with --db",
        path.string()));
  }
  // SQLite takes a file of one byte for an empty one, and would write over it.
  if (fs::is_regular_file(path) && fs::file_size(path) == 1) {
    explain(path, SQLite::Exception(sqlite3_errstr(SQLITE_NOTADB), SQLITE_NOTADB));
  }
  try {
    // An absolute path is never taken for a URI or for ":memory:".
    database_ = open_database(fs::absolute(path).string());
    if (mode == Open::copy) database_ = temporary_copy(*database_);
    database_->exec("PRAGMA foreign_keys = ON");
  } catch (const SQLite::Exception& error) {
    explain(path, error);
  }
  migrate(*this);
}

Store::Store(Store&&) noexcept = default;
Store::~Store() = default;

void Store::transaction(const std::function<void()>& work) {
  // Taking the write lock first makes a second writer wait, where upgrading a read lock could deadlock.
  within_transaction(*this, SQLite::TransactionBehavior::IMMEDIATE, work);
}

void Store::snapshot(const std::function<void()>& work) const {
  within_transaction(*this, SQLite::TransactionBehavior::DEFERRED, work);
}

}  // namespace assay
