#include <fmt/core.h>

#include <random>

#include "assay/harness/bisect/search.h"
#include "mock_project.h"

namespace assay {
namespace {

using testing::HasSubstr;
using testing::Not;

struct Searched {
  int culprit = -1;
  int steps = 0;
};

/// Searches a line of 64 commits with probes that lie at the given rate. Verification does not lie.
Searched search_line(int culprit, double lies, std::mt19937& random) {
  std::vector<std::vector<int>> parents(64);
  for (int i = 1; i < 64; ++i) parents[i] = {i - 1};
  CulpritSearch search(parents);
  for (int steps = 1; steps < 100; ++steps) {
    if (const auto suspect = search.suspect()) {
      if (suspect->commit == culprit) return {culprit, steps};
      search.acquit(*suspect);
    } else {
      const int probe = *search.next_probe();
      search.record(probe, (probe >= culprit) != std::bernoulli_distribution(lies)(random));
    }
  }
  return {};
}

TEST(CulpritSearch, NeedsFewStepsAndSurvivesLies) {
  std::mt19937 random(3);
  for (int culprit = 0; culprit < 64; ++culprit) {
    EXPECT_LE(search_line(culprit, 0, random).steps, 8) << culprit;
    EXPECT_EQ(search_line(culprit, 0.15, random).culprit, culprit);
  }
}

TEST(CulpritSearch, RefusesAHugeRange) {
  EXPECT_THAT(refusal([] { CulpritSearch(std::vector<std::vector<int>>(10'001)); }),
              HasSubstr("later good commit"));
}

class Bisect : public MockProject {
 protected:
  std::vector<std::string> history(const std::vector<std::string>& states) {
    std::vector<std::string> ids;
    ids.reserve(states.size());
    for (const std::string& state : states) ids.push_back(commit_state(state));
    return ids;
  }

  Ran bisect(const std::string& arguments = "") const {
    return assay(fmt::format("bisect --good {} --bad main {}", first, arguments));
  }

  static std::string named(const std::string& id) { return "The first bad commit is\n  " + id; }

  const std::string slow = "latency=1050";
};

TEST_F(Bisect, NamesTheCulpritAndItsCauseRoundCommitsThatDoNotBuild) {
  const auto ids = history({"", "", "broken", "broken", "", slow, "broken", slow});
  const Ran ran = bisect();
  EXPECT_RAN(ran, 0, named(ids[5]));
  EXPECT_THAT(ran.output, HasSubstr("time grew in softmax"));
}

TEST_F(Bisect, GivesEveryCandidateWhenTheCulpritCannotBeToldApart) {
  const auto ids = history({"", "broken", "on_open='exit 1'", slow, slow});
  const Ran ran = bisect("--metric latency_ms");
  EXPECT_RAN(ran, 3, "one of these");
  for (const int candidate : {1, 2, 3}) EXPECT_THAT(ran.output, HasSubstr(ids[candidate]));
  EXPECT_THAT(ran.output, Not(HasSubstr(ids[4])));
}

TEST_F(Bisect, RecoversFromAMisleadingProbe) {
  // The middle commit is probed first, and looks slow for just that probe's five launches.
  const std::string misleading = "echo >>$SCRATCH/seen; [ $(wc -l <$SCRATCH/seen) -gt 5 ] || latency=1050";
  const auto ids = history({"", "", "", misleading, "", "", slow, slow});
  const Ran ran = bisect();
  EXPECT_RAN(ran, 0, named(ids[6]));
  EXPECT_THAT(ran.log, HasSubstr("bad  " + ids[3].substr(0, 10)));
}

TEST_F(Bisect, FindsACulpritOnAMergedBranch) {
  must("git checkout -q -b topic");
  const auto ids = history({"", slow, slow});
  must("git checkout -q main");
  history({"", ""});
  must("git merge -q --no-edit topic");
  history({slow});
  EXPECT_RAN(bisect(), 0, named(ids[1]));
}

TEST_F(Bisect, BlamesAMergeWhoseParentsAreBothGood) {
  commit_state("if [ -e left ] && [ -e right ]; then latency=1050; fi");
  must("git checkout -q -b topic && touch left && git add . && git commit -qm Left");
  must(
      "git checkout -q main && touch right && git add . && git commit -qm Right && git merge -q --no-edit "
      "topic");
  EXPECT_RAN(bisect(), 0, named(must("git rev-parse HEAD")));
}

TEST_F(Bisect, FollowsAFailure) {
  const std::string crash = "on_sample='exit 3'";
  const auto ids = history({"", slow, crash, crash});
  EXPECT_RAN(bisect(), 0, named(ids[2]));
}

TEST_F(Bisect, FindsAnOomByItsPeakOnAHostThatSurvivesIt) {
  const auto ids = history({"", "peak=900000000", "peak=900000000", "peak=910000000"});
  EXPECT_RAN(bisect("--metric status"), 0, named(ids[1]));
}

TEST_F(Bisect, NamesNobodyForAGradualDrift) {
  history({"latency=1010", "latency=1020", "latency=1030", "latency=1040", "latency=1050", "latency=1060"});
  EXPECT_RAN(bisect(), 3, "the change is gradual");
}

TEST_F(Bisect, GoesOnAfterBeingKilled) {
  const auto ids = history({"", "", "", "", "", slow, slow, slow});
  const std::string die_at_fourth_build =
      "[ $(cat $SCRATCH/builds | wc -l) = 3 ] && kill -9 $(cat $SCRATCH/pid); sh build.sh";
  const std::string line =
      fmt::format("assay bisect --good {} --bad main --worker 'sh worker.sh' --db ../db --build '{}'", first,
                  die_at_fourth_build);
  EXPECT_EQ(shell("touch ../builds; " + line + " & echo $! >../pid; wait $!").status, 137);
  const Ran resumed = shell("echo >>../builds; " + line);
  EXPECT_RAN(resumed, 0, named(ids[5]));
  EXPECT_THAT(resumed.log, HasSubstr("Going on from 2 stored probes"));
  EXPECT_THAT(shell(line).log, Not(HasSubstr("Building")));
  EXPECT_THAT(shell(line + " --restart").log, HasSubstr("verified"));
}

TEST_F(Bisect, RefusesEndsThatAreNotGoodAndBad) {
  const auto ids = history({slow, slow, "on_open='exit 1'", "on_open='exit 1'", "broken"});
  const auto between = [&](int good, int bad) {
    return assay(fmt::format("bisect --good {} --bad {}", ids[good], ids[bad]));
  };
  EXPECT_RAN(between(0, 1), 2, "the good commit is already bad, or the bad one is not");
  EXPECT_RAN(between(2, 3), 2, "is not good");
  EXPECT_RAN(between(1, 0), 2, "is not an ancestor");
  EXPECT_RAN(between(0, 4), 2, "both ends must build");
}

TEST_F(Bisect, ServesAsAPredicateForGit) {
  const auto ids = history({"", "broken", "", slow, slow});
  const std::string predicate = fmt::format(
      "assay bisect --predicate --good {} --bad {} --build 'sh build.sh' --worker 'sh worker.sh' --db ../db",
      first, ids[4]);
  EXPECT_RAN(shell(fmt::format("git bisect start {} {} && git bisect run {}", ids[4], first, predicate)), 0,
             ids[3] + " is the first bad commit");
  EXPECT_EQ(shell("git bisect reset && git checkout -q " + ids[1] + " && " + predicate).status, 125);
  EXPECT_EQ(shell(predicate + " --floor nonsense").status, 128);
}

}  // namespace
}  // namespace assay
