#include <fmt/core.h>

#include "mock_project.h"

namespace assay {
namespace {

using testing::HasSubstr;

class Nightly : public MockProject {
 protected:
  void SetUp() override { EXPECT_RAN(night(), 0, "one was pinned"); }

  Ran night(const std::string& arguments = "") const {
    return assay("nightly " + (arguments.empty()
                                   ? R"(--on-alert 'echo "$ASSAY_ALERT" >>../told; cat >../alert.json')"
                                   : arguments));
  }
  Ran on_database(const std::string& arguments) const { return shell("assay " + arguments + " --db ../db"); }
  std::string told() const { return must("cat ../told 2>/dev/null; rm -f ../told"); }
};

TEST_F(Nightly, AnAlertIsNewThenOngoingThenFixed) {
  commit_state("");
  const std::string culprit = commit_state("latency=1100 peak=120000000", "Cache $(touch ../injected) more");
  commit_state("latency=1100 peak=120000000");
  const Ran first_night = night();
  EXPECT_RAN(first_night, 1, "2 new, 0 ongoing and 0 fixed");
  // Both alerts share a cause, so there is one bisection and one message.
  EXPECT_EQ(first_night.log.find("Bisecting"), first_night.log.rfind("Bisecting"));
  EXPECT_THAT(told(),
              testing::MatchesRegex("new: [^\n]* and 1 more, from " + culprit.substr(0, 10) + "[^\n]*"));
  EXPECT_THAT(must("cat ../alert.json"), HasSubstr("time grew in softmax"));
  EXPECT_FALSE(std::filesystem::exists(scratch / "injected"));

  commit_state("latency=1100 peak=120000000");
  EXPECT_RAN(night(), 1, "0 new, 2 ongoing and 0 fixed");
  EXPECT_EQ(told(), "");

  commit_state("");
  EXPECT_RAN(night(), 0, "0 new, 0 ongoing and 2 fixed");
  EXPECT_THAT(told(), testing::StartsWith("fixed: "));
  EXPECT_RAN(night(), 0, "0 new, 0 ongoing and 0 fixed");
}

TEST_F(Nightly, ThePinCatchesOnePercentANightUntilItIsMoved) {
  commit_state("latency=1009");
  EXPECT_RAN(night(), 0, "PASSED");
  commit_state("latency=1018 threads=2");
  EXPECT_RAN(night(), 0, "threads changed from 1 to 2");
  commit_state("latency=1027 threads=2");
  EXPECT_RAN(night(), 1, "the change is gradual");

  EXPECT_RAN(on_database("baseline --pin latest --reason 'A new normal'"), 0, "A new normal");
  commit_state("latency=1027 threads=2");
  EXPECT_RAN(night(), 0, "0 new, 0 ongoing");
}

TEST_F(Nightly, ASuspectThatIsNotConfirmedRaisesNothing) {
  commit_state("[ -e $SCRATCH/calm ] || latency=1500; touch $SCRATCH/calm");
  const Ran ran = night();
  EXPECT_RAN(ran, 0, "0 new");
  EXPECT_THAT(ran.log, HasSubstr("Comparing 1 cells"));
}

TEST_F(Nightly, HonoursAnAllowanceAgainstLastNightAndThePin) {
  must("assay accept --filter . --metric latency_ms --up-to 12% --reason Safer");
  commit_state("latency=1100");
  EXPECT_RAN(night(), 0, "allowed: Safer");
  commit_state("latency=1100");
  EXPECT_RAN(night(), 0, "PASSED");
  commit_state("latency=1150");
  EXPECT_RAN(night(), 1, "1 new");
}

TEST_F(Nightly, AMutedAlertNeitherFailsNorTells) {
  commit_state("latency=1100");
  EXPECT_RAN(night("--on-alert 'exit 1'"), 1, "will be tried again");
  EXPECT_RAN(on_database("alerts --mute-until 2001-01-01"), 2, "in the past");
  EXPECT_RAN(on_database("alerts --filter worker --mute-until 2999-01-01"), 0, "2999-01-01");
  EXPECT_RAN(night(), 0, "1 ongoing");
  EXPECT_EQ(told(), "");
  EXPECT_RAN(on_database("alerts --unmute"), 0, "latency_ms");
  EXPECT_RAN(night(), 1, "1 ongoing");
  EXPECT_THAT(told(), HasSubstr("latency_ms"));
}

TEST_F(Nightly, AlertsOnABrokenBuildAndAFailedCell) {
  commit_state("broken");
  EXPECT_RAN(night(), 1, "does not build");
  commit_state("");
  const std::string culprit = commit_state("on_sample='exit 5'");
  const Ran ran = night();
  EXPECT_RAN(ran, 1, "1 new, 0 ongoing and 1 fixed");
  EXPECT_THAT(ran.output, HasSubstr("from " + culprit.substr(0, 10)));
}

TEST_F(Nightly, KeepsToItsDeadline) {
  EXPECT_RAN(night("--deadline 0s"), 3, "time ran out");
  commit_state("on_sample='sleep 100'");
  EXPECT_RAN(night("--deadline 1s"), 3, "time ran out");
  EXPECT_RAN(on_database("alerts"), 0, "No alerts");
}

}  // namespace
}  // namespace assay
