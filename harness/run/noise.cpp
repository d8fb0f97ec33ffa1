#include "assay/harness/run/noise.h"

#include <cmath>
#include <stdexcept>
#include <vector>

#include "assay/backends/backends.h"
#include "assay/harness/run/timing_worker.h"
#include "assay/results/statistics/summary.h"

namespace assay {
namespace {

constexpr int launches = 8;
constexpr int slices = 12;

double relative_deviation(const std::vector<double>& values) {
  return std::sqrt(variance_of(values)) / mean_of(values);
}

}  // namespace

Noise measure_noise() {
  Cell cell{.settings = {{"model", "bundled"}, {"qmode", "8da4w"}, {"prompt", "8"}, {"generate", "32"}}};
  cell.settings["backend"] = default_backend(cell.recipe()).name;
  Instrument instrument;
  Runner runner(instrument, {});
  const Evaluation exported = runner.export_cell(cell);
  if (!exported.completed()) throw std::runtime_error("the worker failed: " + exported.record.message);

  const MachineLock lock(MachineLock::For::timing);
  std::vector<double> medians;
  std::vector<double> deviations;
  for (int launch = 0; launch < launches; ++launch) {
    TimingWorker worker(runner, cell, exported);
    std::vector<double> rates;
    for (int slice = 0; slice < slices; ++slice) {
      const std::optional<Numbers> sample = worker.slice();
      if (!sample) throw std::runtime_error("the worker failed: " + worker.report().message);
      rates.push_back(sample->at("decode_tok_s"));
    }
    medians.push_back(median_of(rates));
    deviations.push_back(relative_deviation(rates));
  }
  return {.between_slices = mean_of(deviations), .between_launches = relative_deviation(medians)};
}

}  // namespace assay
