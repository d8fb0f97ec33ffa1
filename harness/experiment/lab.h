#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "assay/harness/experiment/project.h"
#include "assay/results/store/store.h"

namespace assay {

/// Where commits are built, compared and recorded: all that gate, bisect and nightly share.
class Lab {
 public:
  Lab(const ProjectOptions& options, const std::filesystem::path& database);

  const Repository& repository() const { return repository_; }
  const Project& project() const { return project_; }
  Store& store() { return store_; }

  /// The device that compare() uses: at first, the project's first.
  const DeviceSpec& device() const { return device_; }
  void use(const DeviceSpec& device) { device_ = device; }

  /// Valid until two other commits have been built. Throws as Builder::build() does.
  BuiltCommit build(const Commit& commit, const Deadline& deadline);

  /// A run at the commit on this machine, not yet stored.
  RunRecord describe(const Commit& commit, RunKind kind) const;

  struct Result : Comparison {
    std::string run_id;  ///< Of the head's run, whose detail holds the findings.
  };

  /// Builds both commits and runs the paired experiment, with the base's reference. Each side is stored as a
  /// run of `kind`. Throws DeviceFault, and then stores nothing.
  Result compare(const Commit& base, const Commit& head, const Question& question, RunKind kind);

  /// The same on all of the project's devices at once. With several, a cell's name starts with its device's.
  /// A device that fails is one inconclusive finding.
  Result compare_everywhere(const Commit& base, const Commit& head, Question question, RunKind kind);

 private:
  /// Kept while the base stays the same, as in a bisection, to tokenize and calibrate once.
  struct Base {
    explicit Base(BuiltCommit commit);

    BuiltCommit built;
    Instrument instrument;
    Runner runner;
  };

  /// One device's part in a comparison.
  struct Trial {
    std::shared_ptr<Device> device;
    BothSides<BuiltCommit> commits;
    std::vector<PlannedCell> cells;
    UnixTime started = unix_now();
  };

  Trial prepare(const DeviceSpec& device, const Commit& base, const Commit& head, const Question& question);
  Comparison conduct(const Trial& trial, const Question& question) const;
  std::string save(const Trial& trial, const Comparison& comparison, RunKind kind);

  Repository repository_;
  Project project_;
  Store store_;
  Builder builder_;
  RunRecord here_;
  DeviceSpec device_;
  std::map<std::string, std::shared_ptr<Device>> devices_;  ///< By name, to connect once.
  std::unique_ptr<Base> base_;
};

}  // namespace assay
