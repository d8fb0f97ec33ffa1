#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "assay/results/store/store.h"

namespace assay {

/// What an imported file may leave unsaid, and what the user says instead of it.
struct ImportOptions {
  std::string name;   ///< The matrix; also the cell of a CSV file without a `cell` column.
  UnixTime time = 0;  ///< For a JSON file without a date.
  std::string commit;
  std::string device;
  std::string metric;  ///< For a CSV file without that column, as is the unit.
  std::string unit;
  std::optional<Better> better;  ///< Of metrics that Assay does not know. By default, higher for rates.
};

struct ImportedRun {
  RunRecord run;
  std::vector<CellRecord> cells;
};

/// Reads Google Benchmark's JSON, llama-bench's JSON or JSON Lines, or CSV with `time`, `commit` and
/// `value` columns. Throws std::invalid_argument for anything else, or when it holds no result.
std::vector<ImportedRun> read_import(std::string_view text, const ImportOptions& options);

struct ImportCounts {
  std::size_t added = 0;  ///< Measurements; a cell that has none counts as one.
  std::size_t known = 0;

  void operator+=(const ImportCounts& other) {
    added += other.added;
    known += other.known;
  }
};

/// Stores, in one transaction, the measurements that no earlier import stored. So a file can be imported
/// twice, or again after it has grown.
ImportCounts store_import(Store& store, std::vector<ImportedRun> runs);

}  // namespace assay
