#include "assay/harness/run/matrix_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <optional>

#include "assay/harness/run/provenance.h"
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
  if (!cell.device.is_host()) key += cell.device.fingerprint();
  if (cell.has_model()) {
    const Inputs& inputs = runner.instrument().inputs(cell);
    key += inputs.checkpoint_hash + inputs.program_hash + inputs.windows_hash + hash_of(inputs.calibration) +
           hash_of(inputs.timing);
  }
  return hash_of(key);
}

/// Also finds every model and text, so that a mistake in the last cell shows before the first has run.
std::vector<Task> tasks_on(const DeviceSpec& device, const Matrix& matrix, const Runner& runner) {
  std::map<std::vector<std::string>, std::string> worker_hashes;
  std::vector<Task> tasks;
  for (const Cell& cell : matrix.cells) {
    if (cell.device.name != device.name) continue;
    std::string& worker_hash = worker_hashes[runner.build().launch(cell).command];
    if (worker_hash.empty()) worker_hash = runner.build().hash(cell);
    tasks.push_back({cell, resume_key(cell, runner, worker_hash)});
  }
  return tasks;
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

/// Keeps the runs of all the devices, and is the one place where their threads meet the store.
class Ledger {
 public:
  Ledger(Store& store, const RunOptions& options) : store_(store), options_(options) {}

  /// Begins or resumes a lane's run, and takes from the lane the tasks that are done.
  void open(Lane& lane, const RunRecord& wanted, const Runner& runner) {
    const std::optional<RunRecord> earlier = options_.resume ? run_to_resume(store_, wanted) : std::nullopt;
    Account& account =
        accounts_.emplace_back(Account{{.run = earlier ? *earlier : store_.begin_run(wanted)}});
    lane.run_id = account.result.run.id;
    for (const Task& task : lane.tasks) account.order.push_back(task.key);
    for (CellRecord& record : store_.cells(lane.run_id)) {
      const auto task = std::ranges::find(lane.tasks, record.resume_key, &Task::key);
      if (task == lane.tasks.end() || !still_holds(record, task->cell, runner)) continue;
      if (options_.finished) options_.finished(record, true);
      account.records[task->key] = std::move(record);
      lane.tasks.erase(task);
    }
  }

  LaneEvents events() {
    return {.out_of_time = [this] { return out_of_time(); },
            .starting =
                [this](const Task& task) {
                  const std::scoped_lock lock(mutex_);
                  if (options_.starting) options_.starting(task.cell);
                },
            .finished = [this](std::size_t lane, const Task& task,
                               CellRecord record) { add(accounts_[lane], task, std::move(record)); },
            .fault =
                [this](std::size_t lane, const std::string& why) {
                  const std::scoped_lock lock(mutex_);
                  accounts_[lane].result.faults.push_back(why);
                }};
  }

  std::vector<MatrixRun> close() {
    std::vector<MatrixRun> runs;
    for (auto& [result, order, records] : accounts_) {
      for (const std::string& key : order) {
        if (records.contains(key)) result.cells.push_back(std::move(records[key]));
      }
      result.missing = order.size() - result.cells.size();
      result.run.finished = result.missing == 0 ? unix_now() : 0;
      store_.finish_run(result.run.id, result.run.finished);
      runs.push_back(std::move(result));
    }
    return runs;
  }

 private:
  struct Account {
    MatrixRun result;
    std::vector<std::string> order;  ///< Of the tasks' keys.
    std::map<std::string, CellRecord> records;
  };

  bool out_of_time() const { return options_.out_of_time && options_.out_of_time(); }

  void add(Account& account, const Task& task, CellRecord record) {
    // The run's own deadline cut it short, so it has not failed.
    if (record.status == CellStatus::timed_out && out_of_time()) return;
    const RunRecord& run = account.result.run;
    if (record.conditions.device.empty()) record.conditions.device = run.device;
    if (record.conditions.os.empty()) record.conditions.os = run.os;
    record.resume_key = task.key;
    const std::scoped_lock lock(mutex_);
    store_.add_cell(run.id, record);
    if (options_.finished) options_.finished(record, false);
    account.records[task.key] = std::move(record);
  }

  Store& store_;
  const RunOptions& options_;
  std::mutex mutex_;
  std::vector<Account> accounts_;
};

}  // namespace

std::vector<MatrixRun> run_matrix(const Matrix& matrix, Runner& runner, Store& store, const RunRecord& run,
                                  const RunOptions& options) {
  std::vector<Lane> lanes;
  for (const DeviceSpec& device : matrix.devices())
    lanes.push_back({.device = device, .tasks = tasks_on(device, matrix, runner)});
  Ledger ledger(store, options);
  for (Lane& lane : lanes) ledger.open(lane, run_on(lane.device, run), runner);
  options.executor(lanes, runner, ledger.events());
  return ledger.close();
}

}  // namespace assay
