#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "assay/harness/git/git.h"
#include "assay/results/timestamp.h"

namespace assay {

struct Commit {
  std::string id;
  std::vector<std::string> parents;
  UnixTime time = 0;
  std::string author;
  std::string subject;
  bool snapshot = false;  ///< It holds the uncommitted changes to its one parent.

  /// For people: its short id and its subject.
  std::string label() const;
};

/// The user's repository, which is only ever read. What Assay adds to it lives in the cache.
class Repository {
 public:
  /// Throws InputError unless `folder` is in a git checkout.
  explicit Repository(const std::filesystem::path& folder);

  const std::filesystem::path& root() const { return root_; }
  /// Assay's own folder for this checkout.
  const std::filesystem::path& home() const { return home_; }

  std::optional<Commit> find(const std::string& revision) const;
  /// Throws InputError when there is no such commit.
  Commit resolve(const std::string& revision) const;

  /// The working tree as a commit, new files included; HEAD itself when nothing differs. It leaves out new
  /// files whose path starts like one of `outputs`, or that are too large to be source.
  Commit snapshot(const std::vector<std::filesystem::path>& outputs = {}) const;

  /// Throws InputError when they have none, saying so when a shallow clone is why.
  Commit merge_base(const Commit& a, const Commit& b) const;
  bool is_ancestor(const Commit& ancestor, const Commit& descendant) const;

  /// What `bad` has and `good` lacks, parents first. Throws InputError unless `bad` descends from `good`.
  std::vector<Commit> between(const Commit& good, const Commit& bad) const;

  /// A file's bytes, by its path from the root.
  std::optional<std::string> file_at(const Commit& commit, const std::string& path) const;

  /// Makes `folder` a checkout of the commit and its submodules, rewriting only the files that differ and
  /// keeping ignored ones, so that a build there is incremental.
  void check_out(const Commit& commit, const std::filesystem::path& folder) const;

 private:
  std::vector<Commit> list(const Git::Words& arguments) const;
  std::string shallow_advice() const;
  void create_worktree(const std::filesystem::path& folder) const;

  std::filesystem::path root_;
  std::filesystem::path git_folder_;  ///< Shared by all of the user's own worktrees.
  std::filesystem::path home_;
  Git git_;  ///< Sees the user's objects, and writes new ones to home().
};

}  // namespace assay
