#include "assay/harness/nightly/nightly.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "assay/harness/experiment/explain.h"
#include "assay/harness/nightly/culprits.h"
#include "assay/harness/nightly/suspects.h"
#include "assay/harness/run/matrix_run.h"
#include "assay/harness/run/provenance.h"
#include "assay/harness/slurm/coordinator.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

/// The cell of the alert for a commit that does not build.
const std::string build_cell = "build";

/// What follows the measuring, on one device.
class Night {
 public:
  Night(Lab& lab, const NightlyOptions& options, const Commit& head, MatrixRun measured)
      : lab_(lab),
        options_(options),
        result_{.head = head,
                .matrix = lab.project().name(),
                .run_id = measured.run.id,
                .cells = measured.cells.size()},
        run_(std::move(measured.run)),
        cells_(std::move(measured.cells)),
        complete_(measured.missing == 0) {
    for (const TrackedAlert& alert : tracked_alerts(lab.store(), result_.matrix)) {
      if (alert.is_open() && alert.device == run_.device) result_.alerts.push_back(alert);
    }
    for (const std::string& fault : measured.faults)
      result_.unfinished.push_back("the device failed: " + fault);
    if (!complete_ && measured.faults.empty())
      result_.unfinished.push_back(
          fmt::format("time ran out after {} of {} cells", cells_.size(), cells_.size() + measured.missing));
  }

  NightlyResult judge() {
    review_open_alerts();
    const std::optional<RunRecord> last = last_night();
    if (last) compare_with(*last, false);
    compare_with_baseline(last);
    raise_unexplained_failures();
    add_unfinished(find_culprits(lab_, result_.head, options_.question, result_.alerts));
    return told();
  }

  NightlyResult blame_build(const BuildFailure& failure) {
    result_.run_id.clear();
    if (TrackedAlert* known = open_alert(build_cell, status_metric.name)) {
      update(*known, true);
    } else {
      raise({.cell = build_cell, .metric = status_metric, .why = failure.what()}, "");
    }
    return told();
  }

 private:
  NightlyResult told() {
    if (!options_.on_alert.empty())
      add_unfinished(tell_of_alerts(lab_.store(), result_.matrix, run_.device, options_.on_alert));
    return result_;
  }

  void add_unfinished(const std::vector<std::string>& lines) {
    result_.unfinished.insert(result_.unfinished.end(), lines.begin(), lines.end());
  }

  TrackedAlert* open_alert(const std::string& cell, const std::string& metric) {
    const auto found = std::ranges::find_if(result_.alerts, [&](const TrackedAlert& alert) {
      return alert.is_open() && alert.cell == cell && alert.metric == metric;
    });
    return found == result_.alerts.end() ? nullptr : &*found;
  }

  void raise(const Finding& finding, const std::string& base) {
    TrackedAlert alert{{.matrix = result_.matrix,
                        .device = run_.device,
                        .cell = finding.cell,
                        .metric = finding.metric.name,
                        .first_run = run_.id,
                        .last_run = run_.id,
                        .cause = finding.why},
                       base};
    alert.set_measurements(finding);
    save(lab_.store(), alert);
    result_.alerts.push_back(alert);
  }

  void update(TrackedAlert& alert, bool still) {
    alert.state = still ? AlertState::ongoing : AlertState::fixed;
    alert.last_run = run_.id;
    save(lab_.store(), alert);
  }

  /// The latest finished nightly of an earlier commit.
  std::optional<RunRecord> last_night() const {
    for (const RunRecord& run :
         lab_.store().runs({.kinds = {RunKind::nightly}, .matrix = result_.matrix, .device = run_.device})) {
      if (run.finished == 0 || run.commit == result_.head.id) continue;
      const std::optional<Commit> commit = lab_.repository().find(run.commit);
      if (commit && lab_.repository().is_ancestor(*commit, result_.head)) return run;
    }
    return std::nullopt;
  }

  /// The paired experiment on some cells, against an earlier commit. Nothing if it could not be run.
  std::optional<Comparison> confirm(const std::string& base_id, const std::vector<std::string>& cells) {
    Question question = options_.question;
    question.cells = cells;
    try {
      if (question.deadline.passed()) throw std::runtime_error("time ran out");
      const Commit base = lab_.repository().resolve(base_id);
      fmt::print(stderr, "Comparing {} cells with {}\n", cells.size(), base.label());
      question.allowances = allowances_between(lab_.repository(), base, result_.head);
      return lab_.compare(base, result_.head, question, RunKind::gate);
    } catch (const std::exception& error) {
      throw_if_interrupted();
      result_.unfinished.push_back(fmt::format("{} cells were not compared with {}: {}", cells.size(),
                                               short_id(base_id), error.what()));
      return std::nullopt;
    }
  }

  void review_open_alerts() {
    std::map<std::string, std::vector<std::string>> cells_by_base;
    for (TrackedAlert& alert : result_.alerts) {
      const auto cell = std::ranges::find(cells_, alert.cell, &CellRecord::name);
      if (!alert.base.empty()) {
        cells_by_base[alert.base].push_back(alert.cell);
        update(alert, true);
      } else {
        const bool unmeasured =
            alert.cell != build_cell && (!complete_ || !lab_.project().selects(alert.cell));
        update(alert, cell == cells_.end() ? unmeasured : is_failure(cell->status));
      }
    }
    for (const auto& [base, cells] : cells_by_base) {
      const std::optional<Comparison> compared = confirm(base, cells);
      for (TrackedAlert& alert : result_.alerts) {
        if (compared && alert.base == base) review(alert, *compared);
      }
    }
  }

  void review(TrackedAlert& alert, const Comparison& compared) {
    const Finding* status = compared.find(alert.cell, status_metric.name);
    const Finding* finding = compared.find(alert.cell, alert.metric);
    if (finding != nullptr) {
      alert.set_measurements(*finding);
      update(alert, finding->is_regression() || finding->is_undecided());
    } else if (status != nullptr) {
      // A screened time has no finding once it looks unchanged; nor has a cell that an allowance let go.
      update(alert, status->is_regression() || status->is_undecided());
    }
  }

  /// The baseline catches only what last night did not, so there an open alert is not raised again.
  void compare_with(const RunRecord& earlier, bool is_baseline) {
    std::vector<std::string> suspects = suspect_cells(lab_.store().cells(earlier.id), cells_);
    std::erase_if(suspects, [&](const std::string& cell) { return !lab_.project().selects(cell); });
    if (suspects.empty()) return;
    const std::optional<Comparison> compared = confirm(earlier.commit, suspects);
    if (!compared) return;
    result_.notes.insert(result_.notes.end(), compared->notes.begin(), compared->notes.end());
    for (const Finding& finding : compared->findings) {
      if (finding.is_status() && !finding.counts()) excused_.insert(finding.cell);
      if (finding.verdict() == Verdict::worse && !finding.counts())
        result_.notes.push_back(finding.describe());
      const bool known = std::ranges::any_of(result_.alerts, [&](const TrackedAlert& alert) {
        return alert.is_open() && alert.cell == finding.cell && alert.metric == finding.metric.name &&
               (is_baseline || alert.base == earlier.commit);
      });
      if (known) continue;
      if (finding.is_regression()) raise(finding, earlier.commit);
      if (finding.is_undecided())
        result_.unfinished.push_back(
            fmt::format("against {}, {}", short_id(earlier.commit), finding.describe()));
    }
  }

  void compare_with_baseline(const std::optional<RunRecord>& last) {
    const std::optional<Baseline> pin = find_baseline(lab_.store(), result_.matrix, run_.device);
    if (!pin) {
      if (!complete_) return;
      move_baseline(lab_.store(), last.value_or(run_), "The first nightly run");
      result_.notes.emplace_back("there was no baseline on this device, so one was pinned");
      return;
    }
    const std::optional<RunRecord> pinned = lab_.store().run_with_id(pin->run_id);
    if (pinned && pinned->commit != result_.head.id && (!last || pinned->commit != last->commit))
      compare_with(*pinned, true);
  }

  /// A cell that fails tonight needs someone's attention even when no commit is to blame.
  void raise_unexplained_failures() {
    for (const CellRecord& cell : cells_) {
      if (!is_failure(cell.status) || excused_.contains(cell.name) ||
          open_alert(cell.name, status_metric.name) != nullptr)
        continue;
      raise({.cell = cell.name, .metric = status_metric, .why = describe_ending(cell)}, "");
    }
  }

  Lab& lab_;
  const NightlyOptions& options_;
  NightlyResult result_;
  RunRecord run_;
  std::vector<CellRecord> cells_;
  bool complete_ = false;
  std::set<std::string> excused_;  ///< Cells whose status an allowance covers.
};

std::vector<MatrixRun> measure(Lab& lab, const NightlyOptions& options, const Commit& head) {
  const Deadline& deadline = options.question.deadline;
  const BuiltCommit built = lab.build(head, deadline);
  const Matrix matrix = lab.project().matrix(built);
  Instrument instrument(built.build);
  Runner runner(instrument, built.build);
  std::size_t done = 0;
  const bool several = lab.project().devices().size() > 1;
  const auto report = [&](const CellRecord& cell, bool /*resumed*/) {
    fmt::print(stderr, "[{}/{}] {}: {}\n", ++done, matrix.cells.size(),
               printable(several ? cell.conditions.device + "/" + cell.name : cell.name),
               to_string(cell.status));
  };
  return run_matrix(matrix, runner, lab.store(), lab.describe(head, RunKind::nightly),
                    {.resume = options.resume,
                     .out_of_time = [&] { return deadline.passed(); },
                     .finished = report,
                     .executor = lab.project().uses_slurm() ? measure_through_slurm : measure_lanes});
}

void append(NightlyResult& all, const NightlyResult& part, const std::string& prefix) {
  all.run_id = part.run_id;
  all.cells += part.cells;
  all.alerts.insert(all.alerts.end(), part.alerts.begin(), part.alerts.end());
  for (const std::string& line : part.unfinished) all.unfinished.push_back(prefix + line);
  for (const std::string& line : part.notes) all.notes.push_back(prefix + line);
}

}  // namespace

Verdict NightlyResult::verdict() const {
  const auto blocks = [](const TrackedAlert& alert) { return alert.is_open() && !alert.is_muted(); };
  if (std::ranges::any_of(alerts, blocks)) return Verdict::worse;
  return unfinished.empty() ? Verdict::same : Verdict::inconclusive;
}

NightlyResult run_nightly(Lab& lab, const NightlyOptions& options) {
  NightlyResult result{.head = lab.repository().resolve(options.head), .matrix = lab.project().name()};
  const std::vector<DeviceSpec>& devices = lab.project().devices();
  std::vector<MatrixRun> measured;
  std::optional<BuildFailure> failure;
  try {
    measured = measure(lab, options, result.head);
    if (measured.size() < devices.size()) throw InputError("there is no cell to measure; check --filter");
  } catch (const BuildFailure& error) {
    failure = error;
    for (const DeviceSpec& device : devices)
      measured.push_back(
          {.run = lab.store().begin_run(run_on(device, lab.describe(result.head, RunKind::nightly)))});
  }
  for (std::size_t index = 0; index < devices.size(); ++index) {
    lab.use(devices[index]);
    Night night(lab, options, result.head, std::move(measured[index]));
    append(result, failure ? night.blame_build(*failure) : night.judge(),
           devices.size() > 1 ? devices[index].name + ": " : "");
  }
  return result;
}

}  // namespace assay
