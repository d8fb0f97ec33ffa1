#include "assay/harness/run/matrix_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "assay/runtime/hash.h"

namespace assay {
namespace {

/// Hashes all that a cell's result depends on, beside the commit and the machine.
std::string resume_key(const Cell& cell, const Runner& runner, const std::string& worker_hash) {
  std::string key =
      fmt::format("{} {} {} {} {:?}", worker_hash, cell.limits.memory_bytes, cell.limits.seconds,
                  cell.samples, fmt::to_string(fmt::join(cell.advisory, " ")));
  for (const auto& [name, value] : cell.settings) key += fmt::format(" {:?}={:?}", name, value);
  for (const auto& [metric, at_most, bound] : cell.expectations) {
    key += fmt::format(" {:?} {} {}", metric, at_most, bound);
  }
  if (cell.has_model()) {
    const Inputs& inputs = runner.instrument().inputs(cell);
    key += inputs.checkpoint_hash + inputs.program_hash + inputs.windows_hash + hash_of(inputs.calibration) +
           hash_of(inputs.timing);
  }
  return hash_of(key);
}

/// Also finds every model and text, so that a mistake in the last cell shows before the first has run.
std::vector<std::string> resume_keys(const Matrix& matrix, const Runner& runner) {
  std::map<std::vector<std::string>, std::string> worker_hashes;
  std::vector<std::string> keys;
  for (const Cell& cell : matrix.cells) {
    std::string& worker_hash = worker_hashes[runner.build().launch(cell).command];
    if (worker_hash.empty()) worker_hash = runner.build().hash(cell);
    keys.push_back(resume_key(cell, runner, worker_hash));
  }
  return keys;
}

std::optional<RunRecord> run_to_resume(const Store& store, const RunRecord& wanted) {
  for (const RunRecord& run :
       store.runs({.kinds = {wanted.kind}, .matrix = wanted.matrix, .device = wanted.device})) {
    if (run.commit == wanted.commit && run.uncommitted == wanted.uncommitted && run.os == wanted.os &&
        run.detail == wanted.detail)
      return run;
  }
  return std::nullopt;
}

/// A cell that someone killed says nothing about the code, and one scored against another reference is
/// unlike.
bool still_holds(const CellRecord& record, const Cell& cell, const Runner& runner) {
  if (record.status == CellStatus::killed) return false;
  const std::string& reference = record.conditions.reference;
  return reference.empty() || reference == runner.instrument().reference(cell).hash;
}

}  // namespace

MatrixRun run_matrix(const Matrix& matrix, Runner& runner, Store& store, RunRecord run,
                     const RunOptions& options) {
  const std::vector<std::string> keys = resume_keys(matrix, runner);
  const std::optional<RunRecord> earlier = options.resume ? run_to_resume(store, run) : std::nullopt;
  const std::vector<CellRecord> done = earlier ? store.cells(earlier->id) : std::vector<CellRecord>{};

  MatrixRun result{.run = earlier ? *earlier : store.begin_run(std::move(run))};
  for (std::size_t index = 0; index < matrix.cells.size(); ++index) {
    const Cell& cell = matrix.cells[index];
    const auto kept = std::ranges::find(done, keys[index], &CellRecord::resume_key);
    const bool resumed = kept != done.end() && still_holds(*kept, cell, runner);
    if (resumed) {
      result.cells.push_back(*kept);
    } else {
      if (options.out_of_time && options.out_of_time()) return result;
      if (options.starting) options.starting(cell, index);
      CellRecord& record = result.cells.emplace_back(runner.run(cell).record);
      if (record.status == CellStatus::timed_out && options.out_of_time && options.out_of_time()) {
        result.cells.pop_back();  // The run's own deadline cut it short, so it has not failed.
        return result;
      }
      record.conditions.device = result.run.device;
      record.conditions.os = result.run.os;
      record.resume_key = keys[index];
      store.add_cell(result.run.id, record);
    }
    if (options.finished) options.finished(result.cells.back(), index, resumed);
  }
  result.run.finished = unix_now();
  store.finish_run(result.run.id, result.run.finished);
  return result;
}

}  // namespace assay
