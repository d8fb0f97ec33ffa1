#include "assay/harness/slurm/job.h"

#include "assay/harness/run/provenance.h"
#include "assay/harness/slurm/job_files.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/runtime/error.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

/// Slurm ends a job by signalling all its processes, and may reach a worker first. That is no result.
void wait_out_a_kill(const CellRecord& record) {
  constexpr double seconds = 2;
  if (record.status == CellStatus::killed) pause_for(seconds);
  throw_if_interrupted();
}

/// "This machine" is whichever node got the job.
void name_the_node(const DeviceSpec& device, CellRecord& record) {
  if (device.is_host()) record.conditions.device = local_device();
  if (!device.is_remote()) record.conditions.os = local_os();
}

void export_tasks(const JobOrder& order, const fs::path& folder) {
  Instrument instrument(order.builds[head_side]);
  Runner runner(instrument, order.builds[head_side]);
  for (const auto& [cell, key] : order.tasks) {
    const TaskFiles files(folder, key);
    if (fs::exists(files.exported) || fs::exists(files.outcome)) continue;
    Evaluation evaluation = runner.export_cell(cell);
    wait_out_a_kill(evaluation.record);
    if (!evaluation.program.empty()) {
      fs::remove_all(files.program.parent_path());
      fs::create_directories(files.program.parent_path());
      fs::rename(evaluation.program, files.program);
    }
    evaluation.record.detail = to_json(evaluation.diagnosis);
    write_outcome(files.exported, {evaluation.record});
  }
}

/// Nothing when the export job did not get that far, which leaves the task to be ordered again.
std::optional<Evaluation> exported_task(Runner& runner, const Cell& cell, const TaskFiles& files) {
  if (!cell.has_model()) return runner.export_cell(cell);
  if (!fs::exists(files.exported)) return std::nullopt;
  const CellRecord record = read_outcome(files.exported).record;
  return Evaluation{.record = record, .diagnosis = diagnosis_of(record), .program = files.program};
}

void run_tasks(const JobOrder& order, const fs::path& folder) {
  Instrument instrument(order.builds[head_side]);
  Runner runner = Runner(instrument, order.builds[head_side]).on(open_device(order.device));
  std::string loss;
  for (const auto& [cell, key] : order.tasks) {
    const TaskFiles files(folder, key);
    const std::optional<Evaluation> exported =
        fs::exists(files.outcome) ? std::nullopt : exported_task(runner, cell, files);
    if (!exported) continue;
    JobOutcome outcome{.fault = loss};
    try {
      if (loss.empty()) outcome.record = runner.finish(cell, *exported).record;
    } catch (const DeviceLost& lost) {
      outcome.fault = loss = lost.what();
    } catch (const DeviceFault& fault) {
      outcome.fault = cell.name + ": " + fault.what();
    }
    wait_out_a_kill(outcome.record);
    name_the_node(order.device, outcome.record);
    write_outcome(files.outcome, outcome);
    fs::remove(files.exported);
    fs::remove_all(files.program.parent_path());
  }
}

void compare(JobOrder order, const TaskFiles& files) {
  if (fs::exists(files.outcome)) return;
  for (WorkerBuild& build : order.builds)
    build.seconds_left = [deadline = order.question.deadline] { return deadline.seconds_left(); };
  Instrument instrument(order.builds[base_side], ReferenceSource::this_build);
  Runner base = Runner(instrument, order.builds[base_side]).on(open_device(order.device));
  Runner head = base.with(order.builds[head_side]);
  JobOutcome outcome;
  try {
    outcome.comparison = run_experiment(order.planned, base, head, order.question);
  } catch (const DeviceFault& fault) {
    outcome.fault = fault.what();
  }
  for (std::vector<CellRecord>& records : outcome.comparison.records) {
    for (CellRecord& record : records) {
      wait_out_a_kill(record);
      name_the_node(order.device, record);
    }
  }
  write_outcome(files.outcome, outcome);
}

}  // namespace

void do_job(const std::string& step, const fs::path& order_file) {
  const InterruptScope interrupts;
  const fs::path folder = order_file.parent_path();
  if (step == "export") return export_tasks(read_order(order_file), folder);
  if (step == "run") return run_tasks(read_order(order_file), folder);
  if (step == "compare") return compare(read_order(order_file), TaskFiles(folder, order_file.stem()));
  throw InputError("a job's step is export, run or compare, not {}", step);
}

}  // namespace assay
