#include "assay/harness/experiment/experiment.h"

#include <algorithm>

#include "assay/harness/cli/progress_display.h"
#include "assay/harness/experiment/paired_cell.h"

namespace assay {
namespace {

// Exported programs wait on disk for their timings while they fit in this; the others are exported again.
constexpr std::uintmax_t max_program_bytes = std::uintmax_t{4} << 30;

// Launches of one cell before the next has its turn; then twice as many each round. It is about what a quiet
// machine needs, and a budget that runs out later has still given every cell a first look.
constexpr int first_round = 8;

// Without a deadline, a machine too noisy to decide on is given up after this long.
constexpr double patience_seconds = 300;
constexpr double patience_seconds_per_cell = 30;

class Experiment {
 public:
  Experiment(const std::vector<PlannedCell>& plans, BothSides<Runner*> runners, const Question& question)
      : question_(question), device_(runners[base_side]->device()) {
    cells_.reserve(plans.size());
    for (const PlannedCell& plan : plans)
      cells_.emplace_back(plan, runners, question, static_cast<int>(plans.size()));
  }

  void check() {
    for (std::size_t i = 0; i < cells_.size() && !question_.deadline.passed(); ++i) {
      progress_.update("Exporting and scoring", static_cast<double>(i) / cells_.size());
      device_.with_retries([&] { cells_[i].check(); });
      bound_disk(cells_[i]);
    }
  }

  void sample() {
    const Deadline patience(patience_seconds + patience_seconds_per_cell * cells_.size());
    for (int launches = first_round; open_cells() > 0 && !question_.deadline.passed(); launches *= 2) {
      const bool first = launches == first_round;
      if (!first && question_.stop_at_regression && comparison().verdict() == Verdict::worse) return;
      if (!first && !question_.deadline.is_set() && patience.passed()) return;
      sample_round(launches, first || question_.deadline.is_set() ? question_.deadline : patience);
    }
  }

  void profile() {
    for (PairedCell& cell : cells_) {
      if (question_.deadline.passed()) return;
      device_.with_retries([&] { cell.profile(); });
      bound_disk(cell);
    }
  }

  Comparison comparison() const {
    Comparison comparison;
    for (const PairedCell& cell : cells_) {
      std::ranges::move(cell.findings(), std::back_inserter(comparison.findings));
      for (const Side side : {base_side, head_side}) comparison.records[side].push_back(cell.record(side));
      for (const std::string& note : cell.notes()) {
        if (std::ranges::count(comparison.notes, note) == 0) comparison.notes.push_back(note);
      }
    }
    return comparison;
  }

 private:
  std::ptrdiff_t open_cells() const { return std::ranges::count_if(cells_, &PairedCell::wants_launch); }

  void sample_round(int launches, const Deadline& deadline) {
    auto waiting = open_cells();
    for (PairedCell& cell : cells_) {
      if (!cell.wants_launch()) continue;
      const Deadline turn(deadline.seconds_left() / static_cast<double>(waiting--));
      for (int i = 0; i < launches && cell.wants_launch() && !turn.passed(); ++i) {
        progress_.update("Timing", 1 - static_cast<double>(open_cells()) / cells_.size());
        device_.with_retries([&] { cell.launch(); });
      }
      bound_disk(cell);
    }
  }

  void bound_disk(PairedCell& latest) {
    std::uintmax_t bytes = 0;
    for (const PairedCell& cell : cells_) bytes += cell.program_bytes();
    if (bytes > max_program_bytes) latest.release_programs();
  }

  const Question& question_;
  const Device& device_;
  std::vector<PairedCell> cells_;
  ProgressDisplay progress_;
};

/// A cell that already failed does not block, but a matrix of nothing else has not been tested.
void doubt_if_nothing_ran(Comparison& comparison) {
  const auto ran = [](const CellRecord& record) {
    return record.status == CellStatus::ok || record.status == CellStatus::failed_expectation;
  };
  if (std::ranges::any_of(comparison.records[head_side], ran)) return;
  for (Finding& finding : comparison.findings) {
    if (finding.verdict() != Verdict::same) continue;
    finding.judgement.verdict = Verdict::inconclusive;
    finding.why = "no cell runs on either side; " + finding.why;
  }
}

}  // namespace

Comparison run_experiment(const std::vector<PlannedCell>& cells, Runner& base, Runner& head,
                          const Question& question) {
  Experiment experiment(cells, {&base, &head}, question);
  experiment.check();
  experiment.sample();
  if (question.explain) experiment.profile();
  Comparison comparison = experiment.comparison();
  if (comparison.verdict() == Verdict::same) doubt_if_nothing_ran(comparison);
  return comparison;
}

}  // namespace assay
