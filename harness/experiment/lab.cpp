#include "assay/harness/experiment/lab.h"

#include <fmt/format.h>

#include <algorithm>

#include "assay/harness/experiment/finding_json.h"
#include "assay/harness/run/parallel.h"
#include "assay/harness/run/provenance.h"
#include "assay/harness/slurm/coordinator.h"
#include "assay/runtime/hash.h"

namespace assay {
namespace {

void append(Comparison& all, Comparison part, const std::string& prefix) {
  for (Finding& finding : part.findings) {
    finding.cell.insert(0, prefix);
    all.findings.push_back(std::move(finding));
  }
  for (const Side side : {base_side, head_side}) {
    for (CellRecord& record : part.records[side]) {
      record.name.insert(0, prefix);
      all.records[side].push_back(std::move(record));
    }
  }
  for (const std::string& note : part.notes) all.notes.push_back(prefix + note);
}

/// All of a question but its deadline.
std::string fingerprint(const Question& question) {
  return fmt::format("{} {} {} {} {} {} {}", fmt::join(question.cells, "\n"),
                     fmt::join(question.metrics, "\n"), question.floor, question.false_alarm,
                     question.max_launches, question.explain, question.stop_at_regression);
}

}  // namespace

Lab::Base::Base(BuiltCommit commit)
    : built(std::move(commit)),
      instrument(built.build, ReferenceSource::this_build),
      runner(instrument, built.build) {}

Lab::Lab(const ProjectOptions& options, const std::filesystem::path& database)
    : repository_(options.repo),
      project_(repository_, options),
      store_(database),
      builder_(repository_, project_.plan()),
      here_(describe_run(project_.name(), repository_.root())),
      device_(project_.devices().front()) {}

BuiltCommit Lab::build(const Commit& commit, const Deadline& deadline) {
  WorkerBuild build = project_.worker_in(builder_.build(commit, deadline.seconds_left()));
  build.seconds_left = [deadline] { return deadline.seconds_left(); };
  return {commit, build};
}

RunRecord Lab::describe(const Commit& commit, RunKind kind) const {
  const Commit committed = commit.snapshot ? repository_.resolve(commit.parents.at(0)) : commit;
  RunRecord run = here_;
  run.kind = kind;
  run.commit = committed.id;
  run.subject = committed.subject;
  run.commit_time = committed.time;
  run.uncommitted = commit.snapshot ? commit.id : "";
  return run;
}

Lab::Trial Lab::prepare(const DeviceSpec& device, const Commit& base, const Commit& head,
                        const Question& question) {
  const BuiltCommit built_base = build(base, question.deadline);
  const BuiltCommit built_head = build(head, question.deadline);
  if (!base_ || base_->built.commit.id != base.id ||
      base_->built.build.directory != built_base.build.directory) {
    base_ = std::make_unique<Base>(built_base);
  }
  std::shared_ptr<Device>& opened = devices_[device.name];
  if (!opened) opened = open_device(device);

  std::vector<PlannedCell> cells = project_.cells(built_base, built_head, device);
  if (!question.cells.empty()) {
    std::erase_if(cells, [&](const PlannedCell& plan) {
      return std::ranges::count(question.cells, plan.cell.name) == 0;
    });
  }
  return {opened, {built_base, built_head}, std::move(cells)};
}

Comparison Lab::conduct(const Trial& trial, const Question& question) const {
  const auto& [base, head] = trial.commits;
  if (project_.uses_slurm() && !trial.cells.empty()) {
    const std::string name =
        hash_of(fmt::format("{} {} {} {} {} {} {}", base.commit.id, head.commit.id,
                            base.build.directory.string(), head.build.directory.string(),
                            project_.fingerprint(), trial.device->spec().name, fingerprint(question)));
    return compare_through_slurm(name, trial.cells, {base.build, head.build}, question);
  }
  Runner base_runner = base_->runner.on(trial.device);
  Runner head_runner = base_runner.with(head.build);
  return run_experiment(trial.cells, base_runner, head_runner, question);
}

std::string Lab::save(const Trial& trial, const Comparison& comparison, RunKind kind) {
  RunRecord run;
  store_.transaction([&] {
    for (const Side side : {base_side, head_side}) {
      run = run_on(trial.device->spec(), describe(trial.commits[side].commit, kind));
      run.started = trial.started;
      if (side == head_side) run.detail = encode_findings(comparison.findings);
      run = store_.begin_run(run);
      for (const CellRecord& cell : comparison.records[side]) store_.add_cell(run.id, cell);
      store_.finish_run(run.id);
    }
  });
  return run.id;
}

Lab::Result Lab::compare(const Commit& base, const Commit& head, const Question& question, RunKind kind) {
  const Trial trial = prepare(device_, base, head, question);
  Result result{conduct(trial, question)};
  result.run_id = save(trial, result, kind);
  return result;
}

Lab::Result Lab::compare_everywhere(const Commit& base, const Commit& head, Question question, RunKind kind) {
  std::vector<Trial> trials;
  for (const DeviceSpec& device : project_.devices()) trials.push_back(prepare(device, base, head, question));
  for (Trial& trial : trials) trial.started = trials.back().started;
  question.false_alarm /= static_cast<double>(trials.size());
  std::vector<Comparison> parts(trials.size());
  in_parallel(trials.size(), [&](std::size_t index) {
    try {
      parts[index] = conduct(trials[index], question);
    } catch (const DeviceFault& fault) {
      parts[index].findings = {{.cell = "device",
                                .metric = status_metric,
                                .why = fmt::format("{} failed, which is not the change's fault: {}",
                                                   trials[index].device->spec().name, fault.what())}};
    }
  });

  Result result;
  for (std::size_t index = 0; index < trials.size(); ++index) {
    result.run_id = save(trials[index], parts[index], kind);
    append(result, std::move(parts[index]), trials.size() > 1 ? trials[index].device->spec().name + "/" : "");
  }
  return result;
}

}  // namespace assay
