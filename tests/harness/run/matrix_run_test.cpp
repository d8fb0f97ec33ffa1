// Whole runs on mock workers, and the commands around them.
#include "assay/harness/run/matrix_run.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "assay/harness/cache.h"
#include "assay/harness/git/git.h"
#include "assay/harness/run/provenance.h"
#include "assay/harness/supervision/command.h"
#include "assay/runtime/platform/file.h"
#include "harness/isolated.h"

namespace assay {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* good_sample = R"(reply '{"metrics": {"time_ms": 5}}')";

Cell mock_cell(const std::string& name, const std::string& on_measure, const std::string& opened = "{}") {
  return {.name = name, .settings = {{"worker", name}}, .worker = shell_worker(on_measure, opened)};
}

std::vector<CellStatus> statuses(const std::vector<CellRecord>& cells) {
  std::vector<CellStatus> found(cells.size());
  std::ranges::transform(cells, found.begin(), &CellRecord::status);
  return found;
}

class Running : public Isolated {
 protected:
  MatrixRun run(const std::vector<Cell>& cells, const RunOptions& options = {},
                const std::string& commit = "abc") {
    Instrument instrument;
    Runner runner(instrument, {.directory = scratch.path()});
    Store store(database());
    return run_matrix({"mock", cells}, runner, store, {.matrix = "mock", .commit = commit, .device = "d"},
                      options)
        .front();
  }

  pid_t run_in_another_process(const std::vector<Cell>& cells) {
    const pid_t process = fork();
    if (process != 0) return process;
    try {
      run(cells);
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }

  /// A good cell that adds its name to the journal each time its worker is launched.
  static Cell journaled(const std::string& name) {
    return mock_cell(name, "[ $n = 1 ] && printf " + name + " >> journal; " + good_sample);
  }

  std::string journal() const { return read_file(scratch / "journal"); }
  fs::path database() const { return scratch / "assay.db"; }

  CommandResult assay(const std::string& arguments) const {
    const fs::path program = worker_executable().parent_path() / "assay";
    return run_command({.command = {"sh", "-c", shell_word(program.string()) + " " + arguments},
                        .directory = scratch.path()});
  }
};

TEST_F(Running, GoesOnThroughEveryKindOfFailure) {
  std::vector<Cell> cells{mock_cell("slow", good_sample),
                          mock_cell("hungry", R"(reply '{"error": "full", "cause": "memory"}')"),
                          mock_cell("stuck", "sleep 1000"),
                          mock_cell("shot", "kill -s KILL $$"),
                          mock_cell("broken", "echo last words >&2; exit 1"),
                          mock_cell("unfit", "", R"({"skipped": "no GPU"})"),
                          mock_cell("fine", good_sample)};
  cells[0].expectations = {{"time_ms", true, 4}};
  cells[2].limits.seconds = 0.2;
  const MatrixRun result = run(cells);

  const std::vector<CellRecord> stored = Store(database()).cells(result.run.id);
  using enum CellStatus;
  ASSERT_THAT(statuses(stored),
              ElementsAre(failed_expectation, out_of_memory, timed_out, killed, crashed, skipped, ok));
  EXPECT_EQ(stored[4].stage, "timing");
  EXPECT_THAT(stored[4].log, HasSubstr("last words"));
  EXPECT_FALSE(stored[4].trace.empty());
  EXPECT_EQ(stored[5].message, "no GPU");
}

TEST_F(Running, FailsAnExpectationThatNothingMeasuredUnlessItIsAdvisory) {
  std::vector<Cell> cells{mock_cell("typo", good_sample), mock_cell("advised", good_sample)};
  cells[0].expectations = {{"tim_ms", true, 100}};
  cells[1].expectations = {{"time_ms", true, 1}};
  cells[1].advisory = {"time_ms"};
  const std::vector<CellRecord> records = run(cells).cells;
  EXPECT_THAT(statuses(records), ElementsAre(CellStatus::failed_expectation, CellStatus::ok));
  EXPECT_EQ(records[0].message, "tim_ms was not measured");
  EXPECT_THAT(records[1].message, HasSubstr("(advisory)"));
}

TEST_F(Running, KeepsASlowFirstCallOutOfTheSamples) {
  const CellRecord record =
      run({mock_cell(
              "cold",
              R"(t=$n; [ $n = 1 ] && { sleep 0.1; t=1000; }; reply "{\"metrics\": {\"time_ms\": $t}}")",
              R"({"metrics": {"load_ms": 7}, "declare": [{"name": "time_ms", "unit": "ms"}]})")})
          .cells[0];
  EXPECT_THAT(record.find("time_ms")->samples, ElementsAre(2, 3, 4));
  EXPECT_EQ(record.find("time_ms")->value, 3);
  EXPECT_EQ(record.find("time_ms")->metric.aspect, Aspect::speed);
  EXPECT_GE(record.find("warmup_ms")->value, 100);
  EXPECT_EQ(record.find("load_ms")->value, 7);
}

TEST_F(Running, LaunchesAnUnsliceableWorkerForEachSample) {
  const CellRecord record =
      run({mock_cell("once", R"(reply "{\"metrics\": {\"n\": $n, \"run_peak_bytes\": 9}}")",
                     R"({"one_sample": true})")})
          .cells[0];
  EXPECT_THAT(record.find("n")->samples, ElementsAre(1, 1, 1));
  EXPECT_THAT(record.find("run_peak_bytes")->samples, ElementsAre(9, 9, 9));
}

TEST_F(Running, ResumesAfterKill9) {
  const std::vector<Cell> cells{
      journaled("a"),
      mock_cell("b", std::string("[ -e stuck ] || { touch stuck; sleep 1000; }; ") + good_sample),
      journaled("c")};
  const pid_t harness = run_in_another_process(cells);
  ASSERT_TRUE(eventually([&] { return fs::exists(scratch / "stuck"); }));
  kill(harness, SIGKILL);
  waitpid(harness, nullptr, 0);
  const RunRecord interrupted = Store(database()).find_run("latest");
  EXPECT_EQ(interrupted.finished, 0);

  EXPECT_EQ(run(cells, {.resume = true}).run.id, interrupted.id);
  EXPECT_EQ(journal(), "ac");
  const Store store(database());
  EXPECT_THAT(statuses(store.cells(interrupted.id)),
              ElementsAre(CellStatus::ok, CellStatus::ok, CellStatus::ok));
  EXPECT_NE(store.find_run("latest").finished, 0);
}

TEST_F(Running, ResumesNothingThatHasChanged) {
  std::vector<Cell> cells{journaled("a"), journaled("b"), journaled("c")};
  cells[2].worker.emplace_back(scratch.write("script", "one"));
  run(cells);
  cells[1].limits.memory_bytes = 1 << 30;
  scratch.write("script", "two");
  EXPECT_EQ(Store(database()).cells(run(cells, {.resume = true}).run.id).size(), 3);
  EXPECT_EQ(journal(), "abcbc");
  run(cells, {.resume = true}, "another commit");
  EXPECT_EQ(journal(), "abcbcabc");
}

TEST_F(Running, EndsUnfinishedWhenOutOfTime) {
  const MatrixRun result =
      run({journaled("a"), journaled("b")}, {.out_of_time = [&] { return fs::exists(scratch / "journal"); }});
  EXPECT_EQ(result.cells.size(), 1);
  EXPECT_EQ(result.run.finished, 0);
}

TEST_F(Running, TwoRunsShareADatabaseAndNeverTimeAtOnce) {
  std::vector<Cell> cells;
  for (const char* name : {"a", "b", "c", "d", "e"}) {
    cells.push_back(
        mock_cell(name, std::string("mkdir timing || exit 1; sleep 0.01; rmdir timing; ") + good_sample));
  }
  for (const pid_t process : {run_in_another_process(cells), run_in_another_process(cells)}) {
    int status = -1;
    waitpid(process, &status, 0);
    EXPECT_EQ(status, 0);
  }
  const Store store(database());
  ASSERT_EQ(store.runs().size(), 2);
  for (const RunRecord& stored : store.runs()) {
    EXPECT_EQ(statuses(store.cells(stored.id)), std::vector(cells.size(), CellStatus::ok));
  }
}

TEST_F(Running, CachesStayBounded) {
  const auto now = fs::file_time_type::clock::now();
  for (const int age : {1, 2, 3}) {
    fs::last_write_time(scratch.write("cache/things/" + std::to_string(age), "12345"),
                        now - std::chrono::hours(age));
  }
  EXPECT_TRUE(use_cached(scratch / "cache/things/3"));
  const fs::path folder = bounded_cache("things", 12);
  EXPECT_TRUE(fs::exists(folder / "1") && fs::exists(folder / "3"));
  EXPECT_FALSE(use_cached(folder / "2"));

  const ScratchFolder live;
  const fs::path abandoned = scratch.write("cache/scratch/killed/program", "weights");
  const ScratchFolder next;
  EXPECT_FALSE(fs::exists(abandoned));
  EXPECT_TRUE(fs::exists(live.path()));
}

TEST_F(Running, AFailedGitCommandShowsNoToken) {
  const auto set_remote = [&] {
    Git(scratch /
        "absent")({"config", "remote.origin.url", "https://a:secret@host/r", "https://a:top secret@host/r"});
  };
  EXPECT_THAT(set_remote, testing::ThrowsMessage<std::runtime_error>(testing::AllOf(
                              testing::HasSubstr("git config"), testing::Not(testing::HasSubstr("secret")))));
}

TEST_F(Running, DescribesTheCommitAndItsUncommittedChanges) {
  const Git git(scratch.write("repo/file", "one").parent_path());
  git({"init", "--quiet"});
  EXPECT_EQ(describe_run("m", scratch / "repo").commit, "");
  git({"add", "file"});
  git({"-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false", "commit", "-m",
       "First"});
  scratch.write("repo/assay.db", "untracked");
  fs::last_write_time(scratch / "repo/file", fs::file_time_type::clock::now() - std::chrono::hours(1));
  const RunRecord clean = describe_run("m", scratch / "repo");
  EXPECT_EQ(clean.commit, git({"rev-parse", "HEAD"}));
  EXPECT_EQ(clean.subject, "First");
  EXPECT_EQ(clean.uncommitted, "");

  setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1", 1);
  setenv("GIT_CONFIG_GLOBAL", "/dev/null", 1);
  setenv("GIT_CONFIG_SYSTEM", "/dev/null", 1);
  testing::internal::CaptureStderr();
  EXPECT_EQ(describe_run("m", scratch / "repo").commit, "");
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("name no commit"));
  for (const char* variable : {"GIT_TEST_ASSUME_DIFFERENT_OWNER", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"})
    unsetenv(variable);

  scratch.write("repo/file", "two");
  const std::string edited = describe_run("m", scratch / "repo").uncommitted;
  scratch.write("repo/file", "six");
  EXPECT_NE(edited, "");
  EXPECT_NE(describe_run("m", scratch / "repo").uncommitted, edited);
}

TEST_F(Running, ShowGivesCommandsThatWork) {
  ASSERT_TRUE(assay("run smoke --filter portable/8da4w/g32/kv8static").succeeded);
  const CommandResult shown = assay("show latest kv8static");
  for (const char* part : {"calibrate", "decode_tok_s", "anonymous"})
    EXPECT_THAT(shown.output, HasSubstr(part));
  for (const char* label : {"Reproduce  assay ", "Export     assay "}) {
    const std::size_t start = shown.output.find(label) + std::string_view(label).size();
    const CommandResult repeated = assay(shown.output.substr(start, shown.output.find('\n', start) - start));
    EXPECT_TRUE(repeated.succeeded) << repeated.log;
  }
  EXPECT_EQ(Store(database()).runs().size(), 2);
}

TEST_F(Running, ShowKeepsAWorkersLogAsText) {
  run({mock_cell("loud", R"(printf '\033[2Jgone\n' >&2; exit 1)")});
  const std::string shown = assay("show latest loud").output;
  EXPECT_THAT(shown, HasSubstr("gone"));
  EXPECT_EQ(shown.find('\x1b'), std::string::npos);
}

TEST_F(Running, BadUsageExitsWith2AndLeavesNoDatabase) {
  for (const char* arguments : {"run smoke --model ./absent", "run smoke --text absent.txt",
                                "run smoke --device moon", "run nothing", "show latest cell"}) {
    EXPECT_EQ(assay(arguments).ending, "exited with status 2") << arguments;
  }
  EXPECT_FALSE(fs::exists(database()));
}

TEST_F(Running, ListAndDoctorDescribeThisBuild) {
  EXPECT_THAT(assay("list").output, testing::AllOf(HasSubstr("smoke"), HasSubstr("nightly")));
  EXPECT_THAT(assay("list smoke --filter portable/none/kv/fp32").output,
              testing::ContainsRegex("fp32 +[0-9.]+ MiB"));
  const CommandResult doctor = assay("doctor --json");
  EXPECT_TRUE(doctor.succeeded) << doctor.output;
  EXPECT_THAT(doctor.output, HasSubstr("between_launches"));
}

}  // namespace
}  // namespace assay
