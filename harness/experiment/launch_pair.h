#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "assay/harness/experiment/deadline.h"
#include "assay/harness/experiment/finding.h"
#include "assay/harness/run/timing_worker.h"

namespace assay {

/// The two sides, in an order decided by a coin.
BothSides<Side> random_order();

/// One metric's values from one launch of one side.
struct Readings {
  Metric metric;
  std::vector<double> values;
  bool sliced = false;  ///< Or else it has one value a launch.
};

struct LaunchResult {
  StageReport report;
  Reply opened;
  std::vector<Climate> climates;
  bool spoiled = false;  ///< The device was throttled in every pair of slices.
  std::map<std::string, Readings> readings;
};

/// A copy of a worker's executable, beside it, for one launch. Which pages of memory hold a file's code stays
/// the same from launch to launch, and made one of two identical files 2.5% slower. With copies, that
/// averages out.
class FreshCopy {
 public:
  FreshCopy(const std::filesystem::path& executable, Side side);
  FreshCopy(const FreshCopy&) = delete;
  FreshCopy& operator=(const FreshCopy&) = delete;
  ~FreshCopy();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// A fresh timing worker for each side, alive together, which take turns while the device is theirs.
class LaunchPair {
 public:
  LaunchPair(const Cell& cell, const BothSides<Runner*>& runners, const BothSides<Evaluation>& evaluations);

  /// Alternates slices for a little longer than the launch took, then ends both workers. Once `deadline` has
  /// passed, each slice is the last, and nothing is sustained.
  BothSides<LaunchResult> measure(const Deadline& deadline);

  /// Alternates profiled slices. Each operation's seconds in each of them.
  BothSides<std::map<std::string, std::vector<double>>> profile(const Deadline& deadline);

 private:
  bool take_turns();
  void keep(Side side, const Numbers& numbers, bool sliced);

  DeviceTurn turn_;
  BothSides<std::optional<FreshCopy>> copies_;
  BothSides<std::optional<TimingWorker>> workers_;
  BothSides<LaunchResult> results_;
  double launch_seconds_ = 0;
  int kept_pairs_ = 0;
};

}  // namespace assay
