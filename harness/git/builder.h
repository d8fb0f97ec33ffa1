#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "assay/harness/git/repository.h"

namespace assay {

/// How to build a commit.
struct BuildPlan {
  std::string command;  ///< A shell line, run at the root. Empty when there is nothing to build.

  /// All that a worker needs of the tree. When given, these are kept for every commit and the worker runs on
  /// the copy; otherwise it runs in the worktree, since it may need any script, library or data there.
  std::vector<std::string> keep;
};

/// The commit is at fault, and not the machine.
class BuildFailure : public std::runtime_error {
 public:
  BuildFailure(const Commit& failed, const std::string& message)
      : runtime_error(message), commit(failed.id) {}

  std::string commit;
};

/// Builds commits in reused worktrees. It waits until no other process is using this repository's.
class Builder {
 public:
  Builder(const Repository& repository, BuildPlan plan);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  /// The folder in which the commit's worker runs. Those of the last two calls are both intact.
  /// Throws BuildFailure, or std::runtime_error when the disk is full or `seconds` run out.
  std::filesystem::path build(const Commit& commit, double seconds);

 private:
  std::filesystem::path worktree(int slot) const;
  void build_in(const std::filesystem::path& folder, const Commit& commit, double seconds) const;
  std::filesystem::path build_in_place(const Commit& commit, double seconds);
  std::filesystem::path build_and_keep(const Commit& commit, double seconds) const;

  const Repository& repository_;
  BuildPlan plan_;
  std::filesystem::path home_;  ///< One for each plan, so that two build commands never share objects.
  int lock_ = -1;
  int last_slot_ = 1;
};

}  // namespace assay
