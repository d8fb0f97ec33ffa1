#include "assay/harness/slurm/job_files.h"

#include <nlohmann/json.hpp>

#include "assay/runtime/platform/file.h"

namespace assay {

using nlohmann::json;

void to_json(json& to, const Deadline& deadline) {
  if (deadline.is_set()) to = static_cast<double>(unix_now()) + deadline.seconds_left();
}

void from_json(const json& from, Deadline& deadline) {
  if (!from.is_null()) deadline = Deadline(from.get<double>() - static_cast<double>(unix_now()));
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceSpec, name, address, ssh, adb, launcher, architecture, emulator,
                                   folder, limit_bytes, worker, python, cores, cool_celsius, timeout_seconds,
                                   patience_seconds, node)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limits, memory_bytes, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Expectation, metric, at_most, bound)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cell, name, settings, worker, limits, samples, expectations, advisory,
                                   device, files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Task, cell, key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlannedCell, cell, present)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerBuild, executable, directory)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Allowance, filter, metric, up_to, reason, added)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Question, cells, metrics, floor, false_alarm, max_launches, deadline,
                                   allowances, explain, stop_at_regression)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobOrder, device, builds, tasks, planned, question)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Metric, name, unit, better, aspect, deterministic, floor, absolute_floor,
                                   title)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Conditions, device, os, threads, text, method, reference, emulator)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, metric, value, samples)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StageRecord, name, seconds, peak_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TracePoint, seconds, total_bytes, anonymous_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CellRecord, name, settings, status, stage, message, conditions,
                                   measurements, stages, trace, log, detail)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Effect, estimate, low, high)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Judgement, verdict, effect, samples)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, cell, metric, judgement, before, after, log_ratios, why, advisory,
                                   allowed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Comparison, findings, records, notes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobOutcome, record, comparison, fault)

namespace {

// CBOR, since JSON would lose NaN, infinities and the bytes of a log that are not UTF-8.

void write_cbor(const std::filesystem::path& file, const json& value) {
  std::string bytes;
  json::to_cbor(value, bytes);
  write_file(file, bytes);
}

json read_cbor(const std::filesystem::path& file) { return json::from_cbor(read_file(file)); }

}  // namespace

void write_order(const std::filesystem::path& file, const JobOrder& order) { write_cbor(file, order); }
JobOrder read_order(const std::filesystem::path& file) { return read_cbor(file).get<JobOrder>(); }

void write_outcome(const std::filesystem::path& file, const JobOutcome& outcome) {
  write_cbor(file, outcome);
}
JobOutcome read_outcome(const std::filesystem::path& file) { return read_cbor(file).get<JobOutcome>(); }

}  // namespace assay
