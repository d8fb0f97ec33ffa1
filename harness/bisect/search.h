#pragma once

#include <optional>
#include <vector>

namespace assay {

/// Finds the first bad commit in a history with merges, from answers that may be wrong. It keeps each
/// commit's chance of being the culprit, so a misleading answer costs a few probes and not the result.
class CulpritSearch {
 public:
  static constexpr int max_commits = 10'000;

  /// Commits are numbered from 0, parents first; the last is the bad end. Parents outside are left out.
  explicit CulpritSearch(std::vector<std::vector<int>> parents);

  /// A commit that is probably the first bad one that can be tested.
  struct Suspect {
    int commit = 0;
    std::vector<int> untestable;  ///< Commits just before it, any of which may be the culprit instead.
  };

  /// The suspect, once it is likely enough to be worth verifying.
  std::optional<Suspect> suspect() const;

  /// A commit as a suspect, however unlikely.
  Suspect around(int commit) const;

  /// The commit whose answer says most, or nothing when none can be tested.
  std::optional<int> next_probe() const;

  void record(int commit, bool bad);
  void skip(int commit);

  /// The suspect turned out no worse than what came before it.
  void acquit(const Suspect& suspect);

 private:
  int size() const { return static_cast<int>(parents_.size()); }
  double chance_of(const Suspect& suspect) const;
  void normalize();

  std::vector<std::vector<int>> parents_;
  std::vector<std::vector<bool>> contains_;  ///< [a][b]: b is a or one of its ancestors.
  std::vector<double> chance_;
  std::vector<bool> skipped_;
};

}  // namespace assay
