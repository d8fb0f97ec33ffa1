#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include <cmath>
#include <csignal>

#include "assay/harness/supervision/command.h"
#include "assay/harness/supervision/connection.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/harness/supervision/machine_lock.h"
#include "assay/harness/supervision/process.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/platform/mapping.h"
#include "assay/runtime/platform/memory.h"
#include "harness/isolated.h"

namespace assay {
namespace {

using testing::HasSubstr;

constexpr std::uint64_t mib = 1 << 20;

Request open_request() { return {.request = "open", .stage = "export"}; }
Request measure() { return {.request = "measure", .what = "sample"}; }

StageReport outcome_of(const std::string& on_measure, const Limits& limits = {}) {
  Connection worker({.command = shell_worker(on_measure), .limits = limits}, open_request());
  worker.request(measure());
  return worker.close();
}

TEST(Protocol, CarriesEveryFieldBothWays) {
  const Request request{
      "measure", 1, "timing", {{"k", "a\n\"b"}}, {{"model", "/m"}}, "score", {{1, 2}}, {{3}, {4}}, 32, 4,
      {5, 6},    7, 8};
  EXPECT_EQ(decode_request(encode(request)), request);
  const Reply reply{.error = "e",
                    .cause = "memory",
                    .skipped = "s",
                    .protocol = 1,
                    .worker = "w",
                    .declare = {{"rate", "1/s", "higher", true}},
                    .one_sample = true,
                    .emulator = "qemu",
                    .accelerator = "GPU",
                    .settings = {{"k", "v"}},
                    .metrics = {{"m", 0.1}},
                    .ids = {{1}},
                    .log_probabilities = {{-1e-300}},
                    .best = {2},
                    .sketches = {{"block", {1.5}}},
                    .ranges = {{"r", 2}},
                    .profile = {{"p", 3}}};
  EXPECT_EQ(decode_reply(encode(reply)), reply);
  EXPECT_TRUE(std::isnan(decode_reply(encode(Reply{.metrics = {{"m", INFINITY}}})).metrics.at("m")));
  EXPECT_EQ(decode_reply(R"({"from_the_future": [1], "error": null})"), Reply{});
}

TEST(Protocol, RefusesWhatIsNoMessage) {
  for (const char* line : {"", "hello", "[]", "{", R"({"metrics": {"m": "fast"}})", R"({"best": 3})",
                           R"({"best": [5e29]})", R"({"best": [4294967297]})", R"({"best": [1.5]})"}) {
    EXPECT_THROW(decode_reply(line), ProtocolError) << line;
  }
  EXPECT_THROW(decode_reply(R"({"ids":)" + std::string(100000, '[') + std::string(100000, ']') + "}"),
               ProtocolError);
}

TEST(Connection, ReportsAGoodWorker) {
  Connection worker({.command = shell_worker(R"(echo working >&2; reply "{\"metrics\": {\"n\": $n}}")",
                                             R"({"settings": {"threads": "3"}})")},
                    open_request());
  EXPECT_EQ(worker.opened().settings.at("threads"), "3");
  EXPECT_EQ(worker.request(measure())->metrics.at("n"), 1);
  EXPECT_EQ(worker.request(measure())->metrics.at("n"), 2);
  const StageReport report = worker.close();
  EXPECT_EQ(report.status, CellStatus::ok);
  EXPECT_EQ(report.stage, "export");
  EXPECT_EQ(report.log, "working\nworking\n");
  EXPECT_FALSE(report.trace.empty());
}

TEST(Connection, ClassifiesEveryEnding) {
  const struct {
    const char* on_measure;
    CellStatus status;
    const char* message;
    bool nonsense = false;
  } endings[] = {
      {R"(reply '{"skipped": "no kernel"}')", CellStatus::skipped, "no kernel"},
      {R"(reply '{"error": "bad file"}')", CellStatus::crashed, "bad file"},
      {R"(reply '{"error": "no room", "cause": "memory"}')", CellStatus::out_of_memory, "no room"},
      {"echo 'what(): std::bad_alloc' >&2; exit 134", CellStatus::out_of_memory, "could not allocate"},
      {"kill -s KILL $$", CellStatus::killed, "signal 9"},
      {"ulimit -c 0; kill -s SEGV $$", CellStatus::crashed, "signal 11"},
      {"exit 7", CellStatus::crashed, "status 7"},
      {"trap 'exit 5' EXIT; reply {}", CellStatus::crashed, "status 5"},
      {"sleep 1000 & exit 7", CellStatus::crashed, "status 7"},
      {"exit 0", CellStatus::crashed, "without answering", true},
      {"echo Loading...", CellStatus::crashed, "`Loading...`", true},
      {R"(printf '{}\n{}\n')", CellStatus::crashed, "more followed", true},
  };
  for (const auto& [on_measure, status, message, nonsense] : endings) {
    SCOPED_TRACE(on_measure);
    const StageReport report = outcome_of(on_measure);
    EXPECT_EQ(report.status, status);
    EXPECT_THAT(report.message, HasSubstr(message));
    EXPECT_EQ(report.nonsense, nonsense);
  }
}

TEST(Connection, NamesAWorkerThatCannotStartOrSpeaksAnotherVersion) {
  EXPECT_THAT(Connection({.command = {"no-such-worker"}}, open_request()).report().message,
              HasSubstr("cannot start no-such-worker: No such file"));
  const Connection newer({.command = {"sh", "-c", R"(read l; echo '{"protocol": 2}'; read l)"}},
                         open_request());
  EXPECT_THAT(newer.report().message, HasSubstr("speaks protocol 2"));
}

TEST(Connection, TakesOverAProcessThatWasStartedEarlyUnderTheNewDeadline) {
  const auto early =
      std::make_shared<Process>(Launch{.command = shell_worker("sleep 600"), .limits = {.seconds = 600}});
  Connection worker({.command = {"no-such-worker"}, .limits = {.seconds = 0.25}}, open_request(), early);
  EXPECT_FALSE(worker.request(measure()));
  EXPECT_THAT(worker.report().message, HasSubstr("deadline of 250 ms"));
}

TEST(Connection, BlamesAFullDiskOnTheMachine) {
  EXPECT_THROW(outcome_of(R"(reply '{"error": "disk full", "cause": "machine"}')"), std::runtime_error);
}

TEST(Connection, EndsAWorkerAtItsDeadline) {
  EXPECT_EQ(outcome_of("sleep 1000", {.seconds = 0.2}).status, CellStatus::timed_out);
  const CommandResult deaf = run_command({.command = {"sleep", "1000"}, .limits = {.seconds = 0.05}});
  EXPECT_THAT(deaf.ending, HasSubstr("deadline"));
}

TEST(Connection, RefusesOneAllocationFarPastTheCap) {
  const StageReport report = outcome_of("export LC_ALL=C; exec dd if=/dev/zero of=/dev/null bs=64G count=1",
                                        {.memory_bytes = 32 * mib});
  EXPECT_EQ(report.status, CellStatus::out_of_memory);
}

TEST(Connection, CapsAWorkersChildrenTogether) {
  const StageReport report =
      outcome_of("for i in 1 2 3; do dd if=/dev/zero bs=20M count=1 | sleep 1000 & done; wait",
                 {.memory_bytes = 48 * mib, .seconds = 60});
  EXPECT_EQ(report.status, CellStatus::out_of_memory);
  EXPECT_THAT(report.message, HasSubstr("memory cap of 48"));
  EXPECT_GT(report.memory.anonymous, 48 * mib);
}

TEST(Connection, DoesNotChargeAWorkerForTheHarnesssMemory) {
  const std::string ballast(128 * mib, 'x');
  EXPECT_LT(outcome_of("reply {}").memory.total, ballast.size() / 4);
}

TEST(Connection, SurvivesAFloodOfLogAndALongRequest) {
  Connection worker({.command = shell_worker("yes | head -c 3000000 >&2; echo last >&2; reply {}")},
                    open_request());
  EXPECT_TRUE(worker.request({.request = "measure", .tokens = std::vector<Token>(50000, 12345)}));
  EXPECT_THAT(worker.close().log, testing::EndsWith("last\n"));
  EXPECT_LE(worker.report().log.size(), 16 << 10);
}

TEST(Connection, StopsAnIdleWorkerUntilItsNextRequest) {
  Connection worker({.command = shell_worker(R"(reply "{\"metrics\": {\"id\": $$}}")")}, open_request());
  const int id = static_cast<int>(worker.request(measure())->metrics.at("id"));
  worker.stop();
  EXPECT_TRUE(eventually([&] { return process_state(id) == 'T'; }));
  EXPECT_TRUE(worker.request(measure()));
  worker.stop();
  EXPECT_TRUE(worker.close().ok());
}

using Supervision = Isolated;

TEST_F(Supervision, NoWorkerOutlivesAKilledHarness) {
  const std::string ids = scratch / "ids";
  const pid_t harness = fork();
  if (harness == 0) {
    Connection worker(
        {.command = shell_worker("trap '' HUP; sleep 1000 & echo $$ $! > " + ids + "; reply {}")},
        open_request());
    worker.request(measure());
    worker.stop();
    raise(SIGKILL);
  }
  waitpid(harness, nullptr, 0);
  int worker = 0;
  int grandchild = 0;
  ASSERT_TRUE(std::ifstream(ids) >> worker >> grandchild);
  EXPECT_TRUE(eventually([&] { return process_state(worker) == 'Z' && process_state(grandchild) == 'Z'; }));
}

TEST_F(Supervision, CtrlCUnwindsAWait) {
  const InterruptScope scope;
  EXPECT_THROW(outcome_of("kill -s INT $PPID; sleep 1000"), Interrupted);
}

TEST_F(Supervision, ATimingExcludesAllAndWorkExcludesATiming) {
  const auto can_lock = [&](int mode) {
    const Descriptor other(open((scratch / "lock").c_str(), O_RDONLY));
    return flock(other.number(), mode | LOCK_NB) == 0;
  };
  {
    const MachineLock work(MachineLock::For::work);
    EXPECT_TRUE(can_lock(LOCK_SH));
    EXPECT_FALSE(can_lock(LOCK_EX));
  }
  {
    const MachineLock timing(MachineLock::For::timing);
    {
      const MachineLock nested(MachineLock::For::work);
    }
    EXPECT_FALSE(can_lock(LOCK_SH));
  }
  EXPECT_TRUE(can_lock(LOCK_EX));
}

TEST_F(Supervision, PassesAnyTextAsOneShellWord) {
  for (const std::string text : {"", "plain", "a b", "it's", "$HOME `id` \\ \"\n*", "a=b"}) {
    EXPECT_EQ(run_command({.command = {"sh", "-c", "printf '[%s]' " + shell_word(text)}}).output,
              "[" + text + "]");
  }
}

TEST_F(Supervision, TellsMappedWeightsFromReadOnes) {
  struct statfs volume{};
  statfs(scratch.path().c_str(), &volume);
  if (volume.f_type == TMPFS_MAGIC) GTEST_SKIP() << "a file in memory is not file-backed";
  constexpr double size = 64 * mib;
  const auto file = scratch.write("weights", std::string(64 * mib, 'w'));
  const auto growth = [](std::uint64_t after, std::uint64_t before) {
    return static_cast<double>(after) - before;
  };

  const MemoryUse start = memory_use();
  const Mapping mapped(file);
  ASSERT_EQ(std::string_view(mapped.as<char>(), mapped.size()).find('x'), std::string_view::npos);
  const MemoryUse after_mapping = memory_use();
  EXPECT_NEAR(growth(after_mapping.file_backed, start.file_backed), size, size / 8);
  EXPECT_NEAR(growth(after_mapping.anonymous, start.anonymous), 0, size / 8);

  const std::string copy = InputFile(file).read(0, mapped.size());
  const MemoryUse after_reading = memory_use();
  EXPECT_NEAR(growth(after_reading.anonymous, after_mapping.anonymous), copy.size(), size / 8);
  EXPECT_NEAR(growth(after_reading.file_backed, after_mapping.file_backed), 0, size / 8);
}

TEST(MemoryWatch, ThinsItsTrace) {
  MemoryWatch watch;
  for (int reading = 0; reading < 300; ++reading) watch.sample(getpid(), reading);
  EXPECT_LE(watch.trace().size(), MemoryWatch::max_trace_points);
  EXPECT_LT(watch.trace().front().seconds, 8);
  EXPECT_GE(watch.trace().back().seconds, 292);
}

}  // namespace
}  // namespace assay
