#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "assay/harness/cli/matrix/commands.h"
#include "assay/harness/cli/matrix/reproduction.h"
#include "assay/harness/cli/progress_display.h"
#include "assay/harness/run/matrix_run.h"
#include "assay/harness/run/provenance.h"
#include "assay/harness/slurm/coordinator.h"
#include "assay/harness/supervision/command.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/results/interchange/formats.h"
#include "assay/results/table.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

struct RunFlags {
  std::string matrix;
  MatrixOptions options;
  std::string executor = "local";
  std::string database = "assay.db";
  bool resume = false;
  bool renew_reference = false;
  bool json = false;
};

/// A line for each finished cell. On a terminal, the running cell and the time left are shown below them.
class CellProgress {
 public:
  explicit CellProgress(const Matrix& matrix)
      : cells_(matrix.cells.size()), several_devices_(matrix.devices().size() > 1) {}

  void starting(const Cell& cell) const {
    if (!terminal_) return;
    const double left =
        measured_ > 0 ? running_.seconds() / measured_ * static_cast<double>(cells_ - done_) : 0;
    // Line wrapping is off while it is written, so that a long name can be erased again.
    fmt::print(stderr, "\x1b[?7l\x1b[K{} {}{}\x1b[?7h\r", counter(), printable(cell.name),
               left >= 10 ? fmt::format("  (about {:.0f} s left)", left) : "");
  }

  void finished(const CellRecord& record, bool resumed) {
    double seconds = 0;
    for (const StageRecord& stage : record.stages) seconds += stage.seconds;
    fmt::print(stderr, "{}{} {}  {}  {}{}{}\n", terminal_ ? "\x1b[K" : "", counter(),
               printable(several_devices_ ? record.conditions.device + "/" + record.name : record.name),
               to_string(record.status), resumed ? "(resumed)" : fmt::format("{:.1f} s", seconds),
               record.message.empty() ? "" : "  ", printable(record.message));
    ++done_;
    measured_ += resumed ? 0 : 1;
  }

 private:
  std::string counter() const {
    return fmt::format("[{:>{}}/{}]", done_ + 1, std::to_string(cells_).size(), cells_);
  }

  std::size_t cells_;
  bool several_devices_;
  bool terminal_ = can_redraw(stderr);
  Stopwatch running_;
  std::size_t done_ = 0;
  int measured_ = 0;
};

std::vector<MatrixRun> measure(const RunFlags& flags, const Matrix& matrix) {
  const Executor executor = names_slurm(flags.executor) ? measure_through_slurm : measure_lanes;
  Instrument instrument({}, flags.renew_reference ? ReferenceSource::renewed : ReferenceSource::kept);
  Runner runner(instrument, {});
  // Before the database is made, so that a mistyped model leaves nothing behind.
  for (const Cell& cell : matrix.cells) {
    if (cell.has_model()) instrument.inputs(cell);
  }
  Store store(flags.database);
  RunRecord run = describe_run(matrix.name);
  run.detail = remember_command(flags.matrix, flags.options);

  CellProgress progress(matrix);
  const InterruptScope interrupts;
  try {
    return run_matrix(matrix, runner, store, run,
                      {.resume = flags.resume,
                       .starting = [&](auto&&... cell) { progress.starting(cell...); },
                       .finished = [&](auto&&... cell) { progress.finished(cell...); },
                       .executor = executor});
  } catch (const Interrupted&) {
    fmt::print(stderr, "\n");
    throw std::runtime_error("interrupted; the finished cells are stored, and --resume goes on from there");
  }
}

/// With several devices, JSON is a list of their runs.
void print_runs(const std::vector<MatrixRun>& runs, bool json) {
  std::vector<std::string> parts;
  parts.reserve(runs.size());
  for (const MatrixRun& each : runs)
    parts.push_back(format_run(json ? "json" : "table", each.run, each.cells));
  if (json && runs.size() > 1) return fmt::print("[{}]\n", fmt::join(parts, ","));
  fmt::print("{}", fmt::join(parts, "\n"));
}

/// Says what went wrong on one device.
Exit explain(const MatrixRun& result, const RunFlags& flags) {
  for (const std::string& fault : result.faults)
    fmt::print(stderr, "{} failed: {}\n", printable(result.run.device), printable(fault));
  if (result.missing > 0)
    fmt::print(stderr, "Cells not measured: {}; --resume goes on from there.\n", result.missing);

  const auto failed = std::ranges::find_if(result.cells, is_failure, &CellRecord::status);
  if (failed == result.cells.end()) return result.missing > 0 ? Exit::inconclusive : Exit::success;
  fmt::print(stderr, "To see why: assay show {} {}{}\n", short_id(result.run.id),
             shell_word(printable(failed->name)),
             flags.database == RunFlags{}.database ? "" : " --db " + shell_word(flags.database));
  return Exit::regression;
}

Exit run(const RunFlags& flags) {
  const Stopwatch stopwatch;
  const std::vector<MatrixRun> runs = measure(flags, load_matrix(flags.matrix, flags.options));
  print_runs(runs, flags.json);
  fmt::print(stderr, "Took {}; stored in {}.\n", format_value(stopwatch.seconds(), "s"), flags.database);
  Exit status = Exit::success;
  for (const MatrixRun& each : runs) {
    const Exit own = explain(each, flags);
    if (own != Exit::success && status != Exit::regression) status = own;
  }
  return status;
}

}  // namespace

Command run_matrix_command() {
  const auto flags = std::make_shared<RunFlags>();
  return {.name = "run",
          .summary = "Export, score and time each cell of a matrix, and store the results",
          .example = "assay run smoke --model HuggingFaceTB/SmolLM2-135M-Instruct --filter xnnpack/8da4w",
          .options = with_matrix_options(
              flags->options,
              {{"MATRIX", &flags->matrix, matrix_help, true},
               executor_option(flags->executor),
               {"--resume", &flags->resume, "Go on with the last run of this matrix at this commit"},
               {"--renew-reference", &flags->renew_reference,
                "Compute the float model's output again, which marks a break in the history of kl and top1"},
               {"--db", &flags->database, "The results database"},
               {"--json", &flags->json, "Print JSON"}}),
          .run = [flags] { return run(*flags); }};
}

}  // namespace assay
