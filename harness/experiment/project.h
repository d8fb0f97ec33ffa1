#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "assay/harness/experiment/experiment.h"
#include "assay/harness/git/builder.h"
#include "assay/harness/matrix/load.h"
#include "assay/harness/matrix/name_filter.h"

namespace assay {

/// What the user said to build and to measure. docs/gate.md describes the flags of the same names.
struct ProjectOptions {
  std::string repo = ".";
  std::string matrix;
  MatrixOptions matrix_options;
  std::optional<std::string> build;
  std::string worker;
  std::vector<std::string> keep;
  std::vector<std::string> commands;
  std::string google_benchmark;
  bool slurm = false;
};

/// A commit, ready to be measured.
struct BuiltCommit {
  Commit commit;
  WorkerBuild build;
};

/// What is measured in a repository, and how a commit of it is built.
class Project {
 public:
  /// Throws InputError when the options name nothing to measure, or a matrix that does not load.
  Project(const Repository& repository, ProjectOptions options);

  /// Under which its runs are stored.
  const std::string& name() const { return matrix_.name; }
  /// Equal for projects that build and measure alike.
  std::string fingerprint() const;

  /// At least one.
  const std::vector<DeviceSpec>& devices() const { return devices_; }
  bool uses_slurm() const { return options_.slurm; }

  const BuildPlan& plan() const { return plan_; }
  WorkerBuild worker_in(const std::filesystem::path& folder) const;

  /// Throws InputError if a name is not a metric that these cells could have.
  void check_metrics(const std::vector<std::string>& names) const;

  /// Whether --filter lets a cell through.
  bool selects(const std::string& cell) const { return filter_(cell); }

  /// The cells to measure at one commit.
  Matrix matrix(const BuiltCommit& built) const;

  /// The cells to compare on a device, those that one side's matrix lacks included.
  std::vector<PlannedCell> cells(const BuiltCommit& base, const BuiltCommit& head,
                                 const DeviceSpec& device) const;

 private:
  void plan_assay_build();
  std::set<std::string> platforms_needed() const;
  std::vector<Cell> filtered(std::vector<Cell> cells) const;
  std::vector<Cell> list_benchmarks(const BuiltCommit& built) const;
  std::optional<BothSides<std::vector<Cell>>> edited_matrices(const Commit& base, const Commit& head) const;

  const Repository& repository_;
  ProjectOptions options_;
  NameFilter filter_;
  Matrix matrix_;  ///< Less the Google Benchmarks, which only a build can list.
  std::vector<DeviceSpec> devices_;
  BuildPlan plan_;
};

}  // namespace assay
