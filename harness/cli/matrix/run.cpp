#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "assay/harness/cli/matrix/commands.h"
#include "assay/harness/cli/matrix/reproduction.h"
#include "assay/harness/run/matrix_run.h"
#include "assay/harness/run/provenance.h"
#include "assay/harness/supervision/command.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/results/interchange/formats.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

struct RunFlags {
  std::string matrix;
  MatrixOptions options;
  std::string device = "local";
  std::string database = "assay.db";
  bool resume = false;
  bool renew_reference = false;
  bool json = false;
};

/// A line for each finished cell. On a terminal, the running cell and the time left are shown below them.
class CellProgress {
 public:
  explicit CellProgress(std::size_t cells) : cells_(cells) {}

  void starting(const Cell& cell, std::size_t index) {
    cell_time_ = Stopwatch();
    if (!terminal_) return;
    const double left = measured_ > 0 ? seconds_ / measured_ * static_cast<double>(cells_ - index) : 0;
    // Line wrapping is off while it is written, so that a long name can be erased again.
    fmt::print(stderr, "\x1b[?7l{} {}{}\x1b[?7h\r", counter(index), printable(cell.name),
               left >= 10 ? fmt::format("  (about {:.0f} s left)", left) : "");
  }

  void finished(const CellRecord& record, std::size_t index, bool resumed) {
    const double seconds = cell_time_.seconds();
    if (!resumed) {
      seconds_ += seconds;
      ++measured_;
    }
    fmt::print(stderr, "{}{} {}  {}  {}{}{}\n", terminal_ ? "\x1b[K" : "", counter(index),
               printable(record.name), to_string(record.status),
               resumed ? "(resumed)" : fmt::format("{:.1f} s", seconds), record.message.empty() ? "" : "  ",
               printable(record.message));
  }

 private:
  std::string counter(std::size_t index) const {
    return fmt::format("[{:>{}}/{}]", index + 1, std::to_string(cells_).size(), cells_);
  }

  std::size_t cells_;
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  Stopwatch cell_time_;
  double seconds_ = 0;
  int measured_ = 0;
};

MatrixRun measure(const RunFlags& flags, const Matrix& matrix) {
  Instrument instrument({}, flags.renew_reference ? ReferenceSource::renewed : ReferenceSource::kept);
  Runner runner(instrument, {});
  // Before the database is made, so that a mistyped model leaves nothing behind.
  for (const Cell& cell : matrix.cells) {
    if (cell.has_model()) instrument.inputs(cell);
  }
  Store store(flags.database);
  RunRecord run = describe_run(matrix.name);
  run.detail = remember_command(flags.matrix, flags.options);

  CellProgress progress(matrix.cells.size());
  const InterruptScope interrupts;
  try {
    return run_matrix(matrix, runner, store, run,
                      {.resume = flags.resume,
                       .starting = [&](auto&&... cell) { progress.starting(cell...); },
                       .finished = [&](auto&&... cell) { progress.finished(cell...); }});
  } catch (const Interrupted&) {
    fmt::print(stderr, "\n");
    throw std::runtime_error("interrupted; the finished cells are stored, and --resume goes on from there");
  }
}

Exit run(const RunFlags& flags) {
  if (flags.device != "local")
    throw InputError("there is no device named {}; the only one is local", flags.device);
  const Stopwatch stopwatch;
  const auto [run, cells] = measure(flags, load_matrix(flags.matrix, flags.options));
  fmt::print("{}", format_run(flags.json ? "json" : "table", run, cells));
  fmt::print(stderr, "Took {}; stored in {}.\n", format_value(stopwatch.seconds(), "s"), flags.database);

  const auto failed = std::ranges::find_if(cells, is_failure, &CellRecord::status);
  if (failed == cells.end()) return Exit::success;
  fmt::print(stderr, "To see why: assay show {} {}{}\n", short_id(run.id),
             shell_word(printable(failed->name)),
             flags.database == RunFlags{}.database ? "" : " --db " + shell_word(flags.database));
  return Exit::regression;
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
               {"--device", &flags->device, "Where the cells run"},
               {"--resume", &flags->resume, "Go on with the last run of this matrix at this commit"},
               {"--renew-reference", &flags->renew_reference,
                "Compute the float model's output again, which marks a break in the history of kl and top1"},
               {"--db", &flags->database, "The results database"},
               {"--json", &flags->json, "Print JSON"}}),
          .run = [flags] { return run(*flags); }};
}

}  // namespace assay
