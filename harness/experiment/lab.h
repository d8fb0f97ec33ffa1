#pragma once

#include <filesystem>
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

  /// Valid until two other commits have been built. Throws as Builder::build() does.
  BuiltCommit build(const Commit& commit, const Deadline& deadline);

  /// A run at the commit on this machine, not yet stored.
  RunRecord describe(const Commit& commit, RunKind kind) const;

  struct Result : Comparison {
    std::string run_id;  ///< Of the head's run, whose detail holds the findings.
  };

  /// Builds both commits and runs the paired experiment, with the base's reference. Each side is stored as a
  /// run of `kind`.
  Result compare(const Commit& base, const Commit& head, const Question& question, RunKind kind);

 private:
  /// Kept while the base stays the same, as in a bisection, to tokenize and calibrate once.
  struct Base {
    explicit Base(BuiltCommit commit);

    BuiltCommit built;
    Instrument instrument;
    Runner runner;
  };

  std::string save(RunRecord run, const std::vector<CellRecord>& cells);

  Repository repository_;
  Project project_;
  Store store_;
  Builder builder_;
  RunRecord here_;
  std::unique_ptr<Base> base_;
};

}  // namespace assay
