// What the harness itself costs. The targets are 30 ms of overhead a cell, and 20 s for the smoke matrix.

#include <benchmark/benchmark.h>

#include "assay/harness/cache.h"
#include "assay/harness/matrix/load.h"
#include "assay/harness/run/matrix_run.h"

namespace assay {
namespace {

void run_and_store(benchmark::State& state, const Matrix& matrix) {
  const ScratchFolder scratch;
  Store store(scratch.path() / "assay.db");
  Instrument instrument;
  Runner runner(instrument, {});
  for ([[maybe_unused]] auto pass : state) {
    const std::vector<MatrixRun> runs = run_matrix(matrix, runner, store, {.matrix = matrix.name});
    for (const CellRecord& cell : runs.front().cells) {
      if (is_failure(cell.status)) state.SkipWithError(cell.message.c_str());
    }
  }
  state.counters["seconds_per_cell"] = {
      static_cast<double>(matrix.cells.size()),
      benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}

/// Real cells, each with its three processes and its transaction, on a model too small to take any time.
void cell_overhead(benchmark::State& state) {
  Matrix matrix{.name = "overhead"};
  for (int context = 16; context < 36; ++context) {
    matrix.cells.push_back({.name = std::to_string(context),
                            .settings = {{"model", "random:vocabulary=64,width=8,heads=1,layers=1"},
                                         {"backend", "portable"},
                                         {"max_context", std::to_string(context)},
                                         {"prompt", "1"},
                                         {"windows", "1"},
                                         {"window", "2"}}});
  }
  run_and_store(state, matrix);
}

void smoke(benchmark::State& state) { run_and_store(state, load_matrix("smoke")); }

BENCHMARK(cell_overhead)->UseRealTime()->Unit(benchmark::kMillisecond)->Iterations(5);
BENCHMARK(smoke)->UseRealTime()->Unit(benchmark::kSecond)->Iterations(1);

}  // namespace
}  // namespace assay
