#include <pugixml.hpp>

#include "assay/runtime/platform/file.h"
#include "mock_project.h"

namespace assay {
namespace {

using testing::HasSubstr;
using testing::Not;

class Gate : public MockProject {
 protected:
  /// Gates an uncommitted `state`.
  Ran gate(const std::string& state, const std::string& arguments = "") {
    write("state", state + "\n");
    return assay("gate --base main " + arguments);
  }

  Ran gate_matrix(const std::string& arguments = "") const {
    return shell("assay gate cells.cpp --base main --build 'sh build.sh' --db $SCRATCH/db " + arguments);
  }

  void write_matrix(const std::string& table) const {
    write("cells.cpp",
          "#include <assay/matrix.h>\nusing namespace assay::matrix;\n"
          "int main() { print({Table{}.worker(\"mock\", {\"sh\", \"worker.sh\"})" +
              table + "}); }\n");
  }

  /// Latencies that swing by half from launch to launch, on the head alone.
  const std::string noisy =
      "echo >>$SCRATCH/launches; latency=$((500 + $(wc -l <$SCRATCH/launches) % 2 * 1500))";
};

TEST_F(Gate, PassesAChangeWithinTheFloor) {
  const Ran ran = gate("latency=1010");
  EXPECT_RAN(ran, 0, "PASSED: 0 worse, 0 better, 4 the same");
  EXPECT_THAT(ran.output, Not(HasSubstr("latency_ms")));
}

TEST_F(Gate, FailsASlowdownAndNamesTheOperation) {
  commit_state("one_sample=false");
  const Ran ran = gate("one_sample=false latency=1030");
  EXPECT_RAN(ran, 1, "+3.0%");
  EXPECT_THAT(ran.output, HasSubstr("time grew in softmax"));
  EXPECT_THAT(ran.output, Not(HasSubstr("linear")));
}

TEST_F(Gate, JudgesMemorySizeAndGains) {
  EXPECT_RAN(gate("peak=103000000"), 1, "run_peak_bytes");
  EXPECT_RAN(gate("size=1100"), 1, "code_bytes");
  EXPECT_RAN(gate("size="), 1, "it is no longer reported");
  EXPECT_RAN(gate("latency=900"), 0, "1 better");
  EXPECT_RAN(gate("latency=1030", "--floor 5%"), 0, "PASSED");
  EXPECT_RAN(gate("latency=1030", "--metric memory"), 0, "PASSED");
}

TEST_F(Gate, SaysWhenADefaultChanged) { EXPECT_RAN(gate("threads=4"), 0, "threads changed from 1 to 4"); }

TEST_F(Gate, NoiseOrAnEmptyBudgetIsNeverAPass) {
  EXPECT_RAN(gate(noisy, "--budget 2s"), 3, "INCONCLUSIVE");
  EXPECT_RAN(gate(noisy, "--budget 0s"), 3, "time ran out");
  EXPECT_RAN(gate("on_sample='sleep 100'", "--budget 1s"), 3, "time ran out");
}

TEST_F(Gate, ACellThatNewlyFailsOrIsSkippedIsARegression) {
  EXPECT_RAN(gate("on_sample='kill -SEGV $$'"), 1, "crashed in timing");
  EXPECT_RAN(gate(R"(on_open='echo "{\"error\":\"no room\",\"cause\":\"memory\"}"; exit')"), 1,
             "out of memory");
  EXPECT_RAN(gate(R"(on_open='echo "{\"skipped\":\"no kernel\"}"; exit')"), 1, "no kernel");
}

TEST_F(Gate, AWorkerThatPrintsNonsenseIsInconclusive) {
  EXPECT_RAN(gate("on_sample='echo banana'"), 3, "banana");
}

TEST_F(Gate, AFailedBuildIsBlamedOnItsSide) {
  EXPECT_RAN(gate("broken"), 1, "the working tree does not build");
  commit("Break the build");
  EXPECT_RAN(gate(""), 3, "(Break the build) does not build");
}

TEST_F(Gate, AFullDiskIsTheMachinesFaultAndLosesNothing) {
  EXPECT_RAN(gate(""), 0, "PASSED");
  const std::string stored = read_file(scratch / "db");
  EXPECT_RAN(gate(R"(on_sample='echo "{\"error\":\"disk full\",\"cause\":\"machine\"}"; continue')"), 3,
             "disk full");
  write("build.sh", "echo text >/dev/full || cp state /dev/full");
  EXPECT_RAN(gate(""), 3, "filled up");
  EXPECT_TRUE(read_file(scratch / "db") == stored);
}

TEST_F(Gate, OnlyNewFailuresAndLostCellsBlockAMatrix) {
  const std::string b_fails = R"(on_open='case $request in *\"bb\"*) exit 9;; esac')";
  write_matrix(R"(.axis("size", {"aa", "bb", "cc"}).advisory({Metric{"latency_ms"}}))");
  commit_state(b_fails);
  write("state", b_fails + " latency=2000");
  const Ran ran = gate_matrix();
  EXPECT_RAN(ran, 0, "already failed at the base, and do not block: 1");
  EXPECT_THAT(ran.output, HasSubstr("worse, advisory"));
  EXPECT_RAN(gate_matrix("--filter bb"), 3, "no cell runs on either side");

  write_matrix(R"(.axis("size", {"aa", "bb"}).advisory({Metric{"latency_ms"}}))");
  EXPECT_RAN(gate_matrix(), 1, "it is not in the matrix");
  must("assay accept --filter cc --metric status --reason Retired");
  EXPECT_RAN(gate_matrix(), 0, "allowed: Retired");
}

TEST_F(Gate, ComparesWithTheMergeBaseAndNotTheBranchTip) {
  commit_state("latency=500", "Speed up main");
  must("git checkout -q -b topic " + first);
  const std::string head = commit_state("latency=1001");
  EXPECT_RAN(gate("latency=9000", "--head " + head), 0, "(Start)");
}

TEST_F(Gate, AShallowCloneIsToldHowToDeepen) {
  commit_state("");
  must("git checkout -q -b topic " + first);
  commit_state("latency=1001");
  must("git clone -q --depth 1 --no-single-branch file://$PWD ../shallow");
  EXPECT_RAN(assay("gate --repo ../shallow --base origin/main"), 2, "git fetch --unshallow");
  EXPECT_RAN(assay("gate --repo ../shallow --base HEAD~1"), 2, "git fetch --unshallow");
  EXPECT_RAN(assay("gate --repo ../shallow --base HEAD"), 0, "PASSED");
}

TEST_F(Gate, RefusesBadUsage) {
  EXPECT_RAN(assay("gate --base nowhere"), 2, "no commit named 'nowhere'");
  EXPECT_RAN(assay("gate --base main --budget soon"), 2, "not a length of time");
  EXPECT_RAN(assay("gate --base main --floor 0.05"), 2, "write the % sign");
  EXPECT_RAN(assay("gate --base main --metric latency_s"), 2, "no cell reports latency_s");
  EXPECT_RAN(assay("gate --base main --junit ../db"), 2, "would replace");
  EXPECT_RAN(shell("assay gate --base main"), 2, "nothing to measure");
  EXPECT_RAN(shell("assay gate smoke --base main"), 2, "give --build and --worker");
}

TEST_F(Gate, NeverTouchesTheCheckoutAndSeesNewFiles) {
  write("state", ". ./new\n");
  write("new", "latency=1100\n");
  const std::string listing = "find . -type f -exec cksum {} + | sort";
  const std::string before = must(listing);
  EXPECT_RAN(assay("gate --base main"), 1, "+10.0%");
  EXPECT_EQ(must(listing), before);
}

TEST_F(Gate, BuildsEachKeptCommitOnce) {
  const std::string second = commit_state("");
  const std::string third = commit_state("");
  for (const std::string& head : {second, third, second}) {
    EXPECT_RAN(assay("gate --keep worker.sh --keep built --base " + first + " --head " + head), 0, "PASSED");
  }
  EXPECT_EQ(must("wc -l <$SCRATCH/builds"), "3");
}

TEST_F(Gate, ChecksOutSubmodulesFromTheUsersOwnCopy) {
  must("git init -q ../library && cd ../library && echo >tuning && git add . && git commit -qm Start");
  must("git -c protocol.file.allow=always submodule -q add ../library && rm -rf ../library");
  commit_state(". library/tuning");
  write("library/tuning", "latency=1100\n");
  EXPECT_RAN(assay("gate --base main"), 2, "the submodule library has uncommitted changes");
  must("git -C library commit -qam Slow");
  EXPECT_RAN(assay("gate --base main"), 1, "+10.0%");
}

TEST_F(Gate, ShowsNoTokenWhenASubmoduleOrABuildFails) {
  commit_state("latency=1100");
  const Ran built = shell(
      "CLONED=nowhere://ci:secret@host/a assay gate --base HEAD~ --build 'echo no $CLONED; false' --worker "
      "'sh worker.sh'");
  EXPECT_THAT(built.all(), testing::HasSubstr("no nowhere://host/a"));

  must("git remote add origin nowhere://ci:secret@host/project");
  must("git update-index --add --cacheinfo 160000," + first + ",library && mkdir library");
  write(".gitmodules", "[submodule \"library\"]\npath = library\nurl = ../library\n");
  commit();
  const Ran cloned = assay("gate --base main");
  EXPECT_RAN(cloned, 3, "nowhere://host/library");
  EXPECT_THAT(built.all() + cloned.all(), testing::Not(testing::HasSubstr("secret")));
}

TEST_F(Gate, WritesNoSettingsIntoAFileThatTheEnvironmentNames) {
  commit_state("latency=1001");
  EXPECT_RAN(shell("GIT_CONFIG=$SCRATCH/settings assay gate --base HEAD~ --build 'sh build.sh' --worker 'sh "
                   "worker.sh'"),
             0, "PASSED");
  EXPECT_FALSE(std::filesystem::exists(scratch / "settings"));
}

TEST_F(Gate, RecoversAWorktreeThatAKilledRunLeftLocked) {
  EXPECT_RAN(gate("latency=1001"), 0, "PASSED");
  must("for tree in $ASSAY_CACHE/repositories/*/*/tree?; do touch $tree/.git/index.lock; done");
  EXPECT_RAN(gate("latency=1002"), 0, "PASSED");
}

TEST_F(Gate, StaysOutOfHistory) {
  EXPECT_RAN(gate("latency=1001"), 0, "PASSED");
  EXPECT_RAN(shell("assay baseline --db $SCRATCH/db --pin " + first), 2, "no part of history");
}

TEST_F(Gate, KeepsTextAsTextInXmlAndMarkdown) {
  const std::string subject = "<b>a|b</b> & ]]> \x1b[31m";
  commit_state("latency=1100", subject);
  EXPECT_RAN(
      shell(
          "assay gate --base HEAD~ --build 'sh build.sh' --worker 'sh worker.sh #<i>|' --junit ../junit.xml"),
      1, "FAILED");

  pugi::xml_document xml;
  ASSERT_TRUE(xml.load_file((scratch / "junit.xml").c_str()));
  const pugi::xml_node suite = xml.child("testsuites").child("testsuite");
  EXPECT_EQ(suite.attribute("tests").as_int(), 4);
  EXPECT_EQ(suite.attribute("failures").as_int(), 1);
  EXPECT_STREQ(suite.select_node("testcase[failure]").node().attribute("classname").value(),
               "sh worker.sh #<i>|");
  EXPECT_THAT(suite.child_value("system-out"),
              testing::AllOf(HasSubstr("<b>a|b</b> & ]]>"), Not(HasSubstr("\x1b"))));

  const std::string summary = read_file(scratch / "summary");
  EXPECT_THAT(summary, HasSubstr(R"(\<b\>a\|b\</b\>)"));
  EXPECT_THAT(summary, HasSubstr(R"(\#\<i\>\|)"));
  EXPECT_THAT(summary, Not(HasSubstr("run_peak_bytes")));
}

TEST_F(Gate, AnAllowanceIsBoundedAndSpentOnceMerged) {
  EXPECT_RAN(gate("latency=1200"), 1, "FAILED");
  EXPECT_RAN(shell("assay accept --filter worker --metric latency --reason 'Worth it' --db $SCRATCH/db"), 0,
             "up to 23%");
  EXPECT_RAN(gate("latency=1200"), 0, "allowed: Worth it");
  EXPECT_RAN(gate("latency=1300"), 1, "FAILED");
  EXPECT_RAN(gate("latency=1200 peak=110000000"), 1, "FAILED: 1 worse");
  commit_state("latency=1200");
  EXPECT_RAN(gate("latency=1300"), 1, "FAILED");
}

TEST_F(Gate, ABadAllowanceIsRefusedAndChangesNothing) {
  EXPECT_RAN(shell("assay accept --filter '(' --metric kl --reason r"), 2, "not a regular expression");
  EXPECT_RAN(shell("assay accept --filter a --metric kl --reason ' '"), 2, "needs a reason");
  write("assay-allowances.json", "[{");
  EXPECT_RAN(shell("assay accept --filter a --metric kl --reason r"), 2, "assay-allowances.json");
  EXPECT_EQ(must("cat assay-allowances.json"), "[{");
  EXPECT_RAN(gate(""), 2, "assay-allowances.json");

  write("assay-allowances.json",
        "\xEF\xBB\xBF[{\"filter\": \"\", \"metric\": \"latency_ms\",\r\n\"up_to_percent\": 15, \"reason\": "
        "\"r\"}]\r\n");
  EXPECT_RAN(gate("latency=1100"), 0, "allowed: r");
}

TEST_F(Gate, WrapsAPlainCommand) {
  write("job", "true");
  commit();
  write("job", "echo oops >&2; exit 7");
  EXPECT_RAN(shell("assay gate --base main --command 'sh job'"), 1, "exited with status 7");
  write("job", "dd if=/dev/zero of=/dev/null bs=64M count=1");
  EXPECT_RAN(shell("assay gate --base main --command 'sh job' --metric memory"), 1, "run_peak_bytes");
}

TEST_F(Gate, WrapsAGoogleBenchmarkBinary) {
  write("bench", R"sh(
    . ./state
    for flag; do
      case $flag in
        --benchmark_list_tests=*) printf '%s\n' 'BM_Sort<int>(8)' $extra ;;
        --benchmark_filter=*) filter=${flag#*=} ;;
        --benchmark_out=*) printf '%s\n' 'BM_Sort<int>(8)' $extra | grep -E "$filter" &&
          echo '{"benchmarks":[{"real_time":'$time',"time_unit":"'$unit'"}]}' >${flag#*=} ;;
      esac
    done)sh");
  commit_state("time=2000 unit=ns extra=BM_Old");
  const std::string line = "assay gate --base main --google-benchmark 'sh bench' --metric real_time";
  write("state", "time=2 unit=us extra=BM_Old");
  EXPECT_RAN(shell(line), 0, "4 the same");
  write("state", "time=2.2 unit=us");
  const Ran ran = shell(line);
  EXPECT_RAN(ran, 1, "BM_Old: skipped: it is not in the matrix");
  EXPECT_THAT(ran.output, testing::ContainsRegex("BM_Sort<int>.8. +real_time.*10.0%"));
}

}  // namespace
}  // namespace assay
