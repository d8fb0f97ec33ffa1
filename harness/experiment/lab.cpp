#include "assay/harness/experiment/lab.h"

#include <algorithm>

#include "assay/harness/experiment/finding_json.h"
#include "assay/harness/run/provenance.h"

namespace assay {

Lab::Base::Base(BuiltCommit commit)
    : built(std::move(commit)),
      instrument(built.build, ReferenceSource::this_build),
      runner(instrument, built.build) {}

Lab::Lab(const ProjectOptions& options, const std::filesystem::path& database)
    : repository_(options.repo),
      project_(repository_, options),
      store_(database),
      builder_(repository_, project_.plan()),
      here_(describe_run(project_.name(), repository_.root())) {}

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

std::string Lab::save(RunRecord run, const std::vector<CellRecord>& cells) {
  run = store_.begin_run(run);
  for (const CellRecord& cell : cells) store_.add_cell(run.id, cell);
  store_.finish_run(run.id);
  return run.id;
}

Lab::Result Lab::compare(const Commit& base, const Commit& head, const Question& question, RunKind kind) {
  const BuiltCommit built_base = build(base, question.deadline);
  const BuiltCommit built_head = build(head, question.deadline);
  if (!base_ || base_->built.commit.id != base.id ||
      base_->built.build.directory != built_base.build.directory) {
    base_ = std::make_unique<Base>(built_base);
  }
  std::vector<PlannedCell> cells = project_.cells(built_base, built_head);
  if (!question.cells.empty()) {
    std::erase_if(cells, [&](const PlannedCell& plan) {
      return std::ranges::count(question.cells, plan.cell.name) == 0;
    });
  }

  BothSides<RunRecord> runs = {describe(base, kind), describe(head, kind)};
  runs[base_side].started = runs[head_side].started = unix_now();
  Runner head_runner(base_->instrument, built_head.build);
  Result result{run_experiment(cells, base_->runner, head_runner, question)};

  runs[head_side].detail = encode_findings(result.findings);
  store_.transaction([&] {
    save(runs[base_side], result.records[base_side]);
    result.run_id = save(runs[head_side], result.records[head_side]);
  });
  return result;
}

}  // namespace assay
