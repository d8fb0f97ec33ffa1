#include "assay/harness/experiment/launch_pair.h"

#include <cmath>
#include <random>

#include "assay/harness/experiment/experiment.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

// Three pairs are the fewest of which one disturbed pair can be dropped.
constexpr int min_slice_pairs = 3;
constexpr int max_slice_pairs = 30;
constexpr double slicing_per_launching = 1.5;

constexpr int profile_pairs = 20;

}  // namespace

BothSides<Side> random_order() {
  thread_local std::mt19937 random{std::random_device{}()};
  if (random() % 2 == 0) return {base_side, head_side};
  return {head_side, base_side};
}

FreshCopy::FreshCopy(const std::filesystem::path& executable, Side side)
    : path_(executable.string() + (side == base_side ? ".base" : ".head")) {
  std::filesystem::copy_file(executable, path_, std::filesystem::copy_options::overwrite_existing);
}

FreshCopy::~FreshCopy() {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

LaunchPair::LaunchPair(const Cell& cell, const BothSides<Runner*>& runners,
                       const BothSides<Evaluation>& evaluations)
    : turn_(runners[base_side]->device().take_turn(MachineLock::For::timing)) {
  const Stopwatch stopwatch;
  for (const Side side : random_order()) {
    WorkerBuild build = runners[side]->build();
    build.fresh_copy = needs_model_worker(cell);
    if (build.fresh_copy && !cell.device.is_remote() && cell.device.emulator.empty())
      build.executable = copies_[side].emplace(build.executable, side).path();
    workers_[side].emplace(runners[side]->with(build), cell, evaluations[side]);
  }
  launch_seconds_ = stopwatch.seconds();
}

void LaunchPair::keep(Side side, const Numbers& numbers, bool sliced) {
  for (const auto& [name, value] : numbers) {
    if (!std::isfinite(value)) continue;
    const auto entry =
        results_[side].readings.try_emplace(name, Readings{workers_[side]->metric(name), {}, sliced});
    entry.first->second.values.push_back(value);
  }
}

bool LaunchPair::take_turns() {
  BothSides<std::optional<Numbers>> slices;
  for (const Side side : random_order()) slices[side] = workers_[side]->slice();
  if (!slices[base_side] || !slices[head_side]) return false;
  if (workers_[base_side]->spoiled() || workers_[head_side]->spoiled()) return true;
  for (const Side side : {base_side, head_side}) keep(side, *slices[side], true);
  ++kept_pairs_;
  return true;
}

BothSides<LaunchResult> LaunchPair::measure(const Deadline& deadline) {
  const Deadline enough(launch_seconds_ * slicing_per_launching);
  const bool sliceable = workers_[base_side]->sliceable() && workers_[head_side]->sliceable();
  for (int pairs = 1; take_turns() && sliceable && !deadline.passed(); ++pairs) {
    if (pairs == max_slice_pairs || (pairs >= min_slice_pairs && enough.passed())) break;
  }
  if (!deadline.passed()) {
    for (const Side side : random_order()) workers_[side]->sustain();
  }
  for (const Side side : {base_side, head_side}) {
    keep(side, workers_[side]->close(), false);
    results_[side].report = workers_[side]->report();
    results_[side].opened = workers_[side]->opened();
    results_[side].climates = workers_[side]->climates();
    results_[side].spoiled = kept_pairs_ == 0;
  }
  return results_;
}

BothSides<std::map<std::string, std::vector<double>>> LaunchPair::profile(const Deadline& deadline) {
  BothSides<std::map<std::string, std::vector<double>>> seconds;
  for (int pair = 0; pair < profile_pairs && (pair == 0 || !deadline.passed()); ++pair) {
    for (const Side side : random_order()) {
      for (const auto& [operation, spent] : workers_[side]->profile())
        seconds[side][operation].push_back(spent);
    }
    if (seconds[base_side].empty() || seconds[head_side].empty()) return {};
  }
  return seconds;
}

}  // namespace assay
