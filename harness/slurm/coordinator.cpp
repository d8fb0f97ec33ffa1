#include "assay/harness/slurm/coordinator.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <span>

#include "assay/harness/run/forecast.h"
#include "assay/harness/run/parallel.h"
#include "assay/harness/slurm/job_files.h"
#include "assay/harness/slurm/job_set.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/runtime/hash.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

constexpr double look_seconds = 0.25;
constexpr int most_fruitless_rounds = 3;

// A batch is large enough to spare the scheduler, and small enough that others get a turn at the device.
constexpr std::size_t batches_wanted = 16;
constexpr std::size_t least_batch = 4;
constexpr std::size_t most_batch = 50;
constexpr std::uint64_t most_batch_bytes = std::uint64_t{4} << 30;

constexpr std::uint64_t harness_bytes = 256 << 20;
constexpr std::uint64_t uncapped_bytes = 1 << 30;

/// What some cells ask of a node.
struct Demand {
  std::uint64_t program_bytes = 0;  ///< Of all of them.
  std::uint64_t memory_bytes = 0;   ///< Of the largest.

  /// Slurm counts mapped weights, and a cell's own cap does not.
  void add(const Cell& cell, Forecaster& forecaster) {
    const std::uint64_t program = forecaster.forecast(cell).bytes;
    const std::uint64_t cap = cell.limits.memory_bytes;
    program_bytes += program;
    memory_bytes = std::max(memory_bytes, program + (cap > 0 ? cap : uncapped_bytes + program));
  }
};

class LaneCoordinator {
 public:
  LaneCoordinator(const Lane& lane, std::size_t index, const WorkerBuild& build, const LaneEvents& events)
      : lane_(lane),
        index_(index),
        build_(build),
        events_(events),
        jobs_(lane.run_id),
        pending_(lane.tasks) {}

  /// Looks at the queue before the files, so a job that has gone has had all its outcomes seen.
  bool is_done() {
    const std::optional<std::set<std::string>> live = jobs_.live_orders();
    collect();
    if (pending_.empty() || events_.out_of_time()) return true;
    const std::vector<Task> orphans = live ? not_in(*live) : std::vector<Task>{};
    if (orphans.empty()) return false;
    if (++fruitless_rounds_ > most_fruitless_rounds) {
      events_.fault(index_, "its jobs keep ending without a result: " + jobs_.last_words());
      return true;
    }
    submit(orphans);
    return false;
  }

 private:
  void collect() {
    const std::set<fs::path> present(fs::directory_iterator(jobs_.folder()), {});
    std::erase_if(pending_, [&](const Task& task) {
      const fs::path file = TaskFiles(jobs_.folder(), task.key).outcome;
      if (!present.contains(file)) return false;
      JobOutcome outcome = read_outcome(file);
      if (outcome.fault.empty()) {
        events_.finished(index_, task, std::move(outcome.record));
      } else if (faults_.insert(outcome.fault).second) {
        events_.fault(index_, outcome.fault);
      }
      fruitless_rounds_ = 0;
      return true;
    });
  }

  std::vector<Task> not_in(const std::set<std::string>& orders) const {
    std::set<std::string> ordered;
    for (const std::string& order : orders) {
      if (!fs::exists(jobs_.order_file(order))) continue;
      for (const Task& task : read_order(jobs_.order_file(order)).tasks) ordered.insert(task.key);
    }
    std::vector<Task> others = pending_;
    std::erase_if(others, [&](const Task& task) { return ordered.contains(task.key); });
    return others;
  }

  /// Exports wait for an earlier batch's run, so that programs do not pile up on the disk.
  void submit(std::span<const Task> tasks) {
    const std::size_t ahead = lane_.device.is_remote() ? 2 : 8;
    const std::size_t size = std::clamp(tasks.size() / batches_wanted + 1, least_batch, most_batch);
    std::vector<std::string> run_jobs;
    while (!tasks.empty() && !events_.out_of_time()) {
      throw_if_interrupted();
      Demand demand;
      std::size_t count = 0;
      while (count < std::min(size, tasks.size()) && demand.program_bytes < most_batch_bytes)
        demand.add(tasks[count++].cell, forecaster_);
      run_jobs.push_back(submit_batch(tasks.first(count), demand,
                                      run_jobs.size() < ahead ? "" : run_jobs[run_jobs.size() - ahead]));
      tasks = tasks.subspan(count);
    }
  }

  std::string submit_batch(std::span<const Task> tasks, const Demand& demand, std::string after) {
    std::string keys;
    for (const Task& task : tasks) keys += task.key;
    const std::string order = hash_of(keys);
    write_order(jobs_.order_file(order),
                {.device = lane_.device, .builds = {build_, build_}, .tasks = {tasks.begin(), tasks.end()}});
    const auto keep_trying = [this] {
      collect();
      return !events_.out_of_time();
    };
    if (std::ranges::any_of(tasks, &Cell::has_model, &Task::cell)) {
      after = jobs_.submit({.step = "export",
                            .order = order,
                            .memory_bytes = harness_bytes + demand.memory_bytes,
                            .after = after},
                           keep_trying);
    } else {
      after.clear();
    }
    const std::uint64_t memory = harness_bytes + (lane_.device.is_remote() ? 0 : demand.memory_bytes);
    return jobs_.submit({"run", order, memory, lane_.device, after}, keep_trying);
  }

  const Lane& lane_;
  std::size_t index_;
  const WorkerBuild& build_;
  const LaneEvents& events_;
  JobSet jobs_;
  Forecaster forecaster_;
  std::vector<Task> pending_;
  std::set<std::string> faults_;
  int fruitless_rounds_ = 0;
};

}  // namespace

void measure_through_slurm(const std::vector<Lane>& lanes, Runner& runner, const LaneEvents& events) {
  // Here, since two nodes might each compute a slightly different one.
  for (const Lane& lane : lanes) {
    for (const Task& task : lane.tasks) {
      if (task.cell.is_scored()) runner.instrument().reference(task.cell);
    }
  }
  std::atomic<bool> abandoned = false;
  in_parallel(lanes.size(), [&](std::size_t index) {
    try {
      LaneCoordinator coordinator(lanes[index], index, runner.build(), events);
      while (!abandoned && !coordinator.is_done()) pause_for(look_seconds);
    } catch (...) {
      abandoned = true;
      throw;
    }
  });
}

Comparison compare_through_slurm(const std::string& name, const std::vector<PlannedCell>& cells,
                                 const BothSides<WorkerBuild>& builds, const Question& question) {
  constexpr double grace_seconds = 30;  // For a job that stops at the deadline to say what it found.
  const Deadline limit =
      question.deadline.is_set() ? Deadline(question.deadline.seconds_left() + grace_seconds) : Deadline();
  const DeviceSpec& device = cells.front().cell.device;
  Forecaster forecaster;
  Demand demand;
  for (const PlannedCell& plan : cells) demand.add(plan.cell, forecaster);

  JobSet jobs(name);
  write_order(jobs.order_file(name),
              {.device = device, .builds = builds, .planned = cells, .question = question});
  const fs::path file = TaskFiles(jobs.folder(), name).outcome;
  for (int submitted = 0;; pause_for(look_seconds)) {
    const std::optional<std::set<std::string>> live = jobs.live_orders();
    if (fs::exists(file)) break;
    if (limit.passed()) throw DeviceFault("time ran out while waiting for Slurm");
    if (!live || !live->empty()) continue;
    if (++submitted > most_fruitless_rounds)
      throw DeviceFault("its job keeps ending without a result: " + jobs.last_words());
    jobs.submit({"compare", name, harness_bytes + 2 * demand.memory_bytes, device},
                [&] { return !limit.passed(); });
  }
  JobOutcome outcome = read_outcome(file);
  if (!outcome.fault.empty()) throw DeviceFault(outcome.fault);
  return std::move(outcome.comparison);
}

}  // namespace assay
