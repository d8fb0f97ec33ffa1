#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "assay/results/metric.h"
#include "assay/results/timestamp.h"

namespace assay {

/// Runs of kind `gate` and `bisect` are stored, but are no part of history.
enum class RunKind { run, nightly, import, gate, bisect };

/// One pass over a matrix at one commit.
struct RunRecord {
  std::string id;  ///< A UUID, given by the store.
  RunKind kind = RunKind::run;
  std::string matrix;
  UnixTime started = 0;
  UnixTime finished = 0;  ///< 0 while it runs, or if it was interrupted.
  std::string commit;     ///< Empty outside a repository.
  std::string subject;
  UnixTime commit_time = 0;
  std::string repository;   ///< The remote's URL, for links. The store drops any user name and password.
  std::string uncommitted;  ///< A hash of the uncommitted changes; empty for a clean tree.
  std::string device;
  std::string os;      ///< The device's OS build.
  std::string detail;  ///< Free JSON, or empty.

  bool operator==(const RunRecord&) const = default;
};

enum class CellStatus { ok, failed_expectation, out_of_memory, timed_out, killed, crashed, skipped };

/// What makes measurements of one cell comparable.
struct Conditions {
  std::string device;  ///< When empty, the store fills in this and `os` from the run.
  std::string os;
  int threads = 0;
  std::string text;       ///< A hash of the tokens scored.
  std::string method;     ///< How time and memory were measured.
  std::string reference;  ///< The hash of the float model's output that `kl` and `top1` are against.
  std::string emulator;   ///< What stood in for the hardware; empty on the real thing.

  bool operator==(const Conditions&) const = default;
};

struct Measurement {
  Metric metric;
  double value = 0;             ///< For a timing, the median of the samples. May be NaN.
  std::vector<double> samples;  ///< Repetitions, or for accuracy one value a window. May be empty.

  bool operator==(const Measurement&) const = default;
};

struct StageRecord {
  std::string name;
  double seconds = 0;
  std::uint64_t peak_bytes = 0;

  bool operator==(const StageRecord&) const = default;
};

/// One reading of a worker's resident memory.
struct TracePoint {
  double seconds = 0;  ///< Since the cell began.
  std::uint64_t total_bytes = 0;
  std::uint64_t anonymous_bytes = 0;

  bool operator==(const TracePoint&) const = default;
};

/// How one cell ended in one run.
struct CellRecord {
  std::string name;
  /// Axis to value. History follows these, so an axis added later is left out while it has its default.
  /// A cell without settings is followed by name.
  std::map<std::string, std::string> settings;
  CellStatus status = CellStatus::ok;
  std::string stage;    ///< Where it failed.
  std::string message;  ///< Why it failed or was skipped.
  Conditions conditions;
  std::vector<Measurement> measurements;
  std::string resume_key;
  std::vector<StageRecord> stages;
  std::vector<TracePoint> trace;
  std::string log;
  std::string detail;  ///< Free JSON for diagnosis, or empty.

  /// Equal for the same cell in any run, on any device.
  std::string identity() const;
  /// The measurement of a metric, or null.
  const Measurement* find(std::string_view metric) const;

  bool operator==(const CellRecord&) const = default;
};

/// Neither ok nor skipped.
bool is_failure(CellStatus status);

/// Why values of `metric` taken under `a` and `b` are unlike, such as "threads 2 vs 4"; empty when they
/// compare. Only what can move that metric counts: a new reference does not break a timing's history.
std::string unlike(const Metric& metric, const Conditions& a, const Conditions& b);

/// Whether the metric is measured where the cell is exported, whichever device runs it.
bool is_of_export(const Metric& metric);

/// Whether a value is an emulator's timing, which is shown but never judged.
bool is_emulated_timing(const Metric& metric, const Conditions& conditions);

/// The enumerator's name, such as "out_of_memory".
std::string_view to_string(RunKind kind);
std::string_view to_string(CellStatus status);
RunKind parse_run_kind(std::string_view name);
CellStatus parse_cell_status(std::string_view name);

}  // namespace assay
