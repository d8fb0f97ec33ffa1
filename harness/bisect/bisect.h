#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "assay/harness/bisect/search.h"
#include "assay/harness/bisect/target.h"
#include "assay/results/store/triage.h"

namespace assay {

struct BisectOptions {
  Commit good;
  Commit bad;
  std::string metric;    ///< A name or a kind; empty for whichever got worse.
  Question question;     ///< Its cells, floor and deadline apply.
  bool restart = false;  ///< Sets aside the stored probes of the same search.
};

struct BisectResult {
  Finding regression;  ///< Between the two ends.

  /// The first bad commit; or several, oldest first, when all but the last cannot be tested; or none.
  std::vector<Commit> culprits;
  std::optional<Commit> parent;     ///< Against which the last culprit was verified.
  std::optional<Finding> evidence;  ///< Of that verification.
  std::string failure;              ///< Why there is no culprit.

  std::vector<ProbeRecord> probes;  ///< Those of earlier, interrupted attempts included.
};

/// A search for the commit that made one metric of one cell worse. Every step is stored as it ends, and the
/// same search started again goes on from there.
class Bisection {
 public:
  /// Compares the ends, and picks the regression to follow. Throws InputError when the good end is not good
  /// or the bad end is not bad, and std::runtime_error when that cannot be told.
  Bisection(Lab& lab, const BisectOptions& options);

  BisectResult run();

  /// Judges one commit, as a predicate for `git bisect run`.
  Answer probe(const Commit& commit);

 private:
  /// How a suspect fared against one parent.
  struct Trial {
    std::string run_id;
    std::optional<Finding> evidence;
    std::string untestable;  ///< The id of whichever of the two could not be measured.
  };

  Finding compare_ends();
  Trial try_against(const Commit& parent, const Commit& commit);
  void replay(CulpritSearch& search, BisectResult& result) const;
  void verify(CulpritSearch& search, const CulpritSearch::Suspect& suspect, BisectResult& result);
  void convict(const CulpritSearch::Suspect& suspect, const std::string& evidence,
               BisectResult& result) const;
  std::vector<Commit> commits_before(const CulpritSearch::Suspect& suspect) const;
  void log(const Commit& commit, std::string_view outcome, const std::string& run_id = "",
           const std::string& detail = "");

  Lab& lab_;
  BisectOptions options_;
  std::vector<Commit> commits_;
  std::map<std::string, int> index_;  ///< Into `commits_`, by id.
  std::string key_;
  std::vector<ProbeRecord> probes_;
  std::optional<Target> target_;
};

/// For a terminal.
std::string bisect_text(const BisectResult& result);

}  // namespace assay
