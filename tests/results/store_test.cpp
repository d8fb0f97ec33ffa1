#include "assay/results/store/store.h"

#include <sys/wait.h>

#include <csignal>
#include <sstream>
#include <thread>

#include "assay/results/store/query.h"
#include "assay/results/store/schema.h"
#include "assay/results/store/triage.h"
#include "results/records.h"
#include "scratch.h"

namespace assay {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::SizeIs;

std::string bytes_of(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

struct StoreTest : testing::Test {
  Scratch scratch;
  Store store{scratch / "assay.db"};

  std::int64_t count(const std::string& rows) const {
    return Query(store, "SELECT count(*) FROM " + rows).run();
  }
};

TEST_F(StoreTest, GivesBackEverythingItWasGiven) {
  RunRecord run = night_run(1);
  run.subject = "Robert'); DROP TABLE runs;--";
  run.repository = "git@example.org:team/assay.git";
  run.uncommitted = "abc";
  run.detail = R"({"cores":2})";
  run = store.begin_run(run);
  const Metric foreign{.name = "joules", .unit = "J", .better = Better::higher, .floor = 0.1};
  const CellRecord cell{.name = "tiny/xnnpack/int8",
                        .settings = {{"backend", "xnnpack"}, {"qmode", "int8"}},
                        .status = CellStatus::failed_expectation,
                        .stage = "accuracy",
                        .message = "kl 0.2 > 0.1",
                        .conditions = {"phone", "Android 15", 4, "text", "vmhwm", "reference"},
                        .measurements = {{metric_named("kl"), 0.2, {0.1, 0.1 + 0.2}},
                                         {metric_named("file_bytes"), 0x1p40 + 1},
                                         {foreign, 7}},
                        .resume_key = "key",
                        .stages = {{"export", 1.5, 1ULL << 35}},
                        .trace = {{0.25, 1ULL << 34, 12}},
                        .log = std::string("a\0b\xff", 4),
                        .detail = R"({"layers":[1]})"};
  store.add_cell(run.id, cell);

  const Store reopened(store.path(), Store::Open::existing);
  EXPECT_THAT(reopened.runs(), ElementsAre(run));
  EXPECT_THAT(reopened.cells(run.id), ElementsAre(cell));
}

TEST_F(StoreTest, KeepsValuesThatAreNotFinite) {
  const std::string id =
      store_run(store, night_run(1), {cell_with("a", "kl", NAN, {1, NAN}), cell_with("b", "kl", INFINITY)});
  const std::vector<CellRecord> cells = store.cells(id);
  EXPECT_TRUE(std::isnan(cells[0].find("kl")->value));
  EXPECT_THAT(cells[0].find("kl")->samples, ElementsAre(1, testing::IsNan()));
  EXPECT_EQ(cells[1].find("kl")->value, INFINITY);
}

TEST_F(StoreTest, ReplacesACellOnlyOnItsOwnDevice) {
  CellRecord on_phone = cell_with("a", "kl", 3);
  on_phone.conditions.device = "phone";
  const std::string id =
      store_run(store, night_run(1), {cell_with("a", "kl", 1, {1}), on_phone, cell_with("a", "kl", 2)});
  const std::vector<CellRecord> cells = store.cells(id);
  ASSERT_THAT(cells, SizeIs(2));
  EXPECT_EQ(cells[0].conditions, (Conditions{.device = "phone"}));
  EXPECT_EQ(cells[1].conditions, (Conditions{.device = "host", .os = "Linux 6.1"}));
  EXPECT_EQ(cells[1].find("kl")->value, 2);
  EXPECT_EQ(count("samples"), 0);
}

TEST_F(StoreTest, ViewListsMeasurementsAndCellsThatHaveNone) {
  const std::string id =
      store_run(store, night_run(1),
                {cell_with("a", "decode_tok_s", 80), {.name = "b", .status = CellStatus::out_of_memory}});
  EXPECT_EQ(
      count("measurements WHERE run = '" + id + "' AND commit_id = 'c1' AND device = 'host' AND cell = 'a' " +
            "AND status = 'ok' AND metric = 'decode_tok_s' AND unit = 'tok/s' AND value = 80"),
      1);
  EXPECT_EQ(count("measurements WHERE cell = 'b' AND status = 'out_of_memory' AND metric IS NULL"), 1);
}

TEST_F(StoreTest, DropsAPasswordWithASpace) {
  EXPECT_EQ(store.begin_run({.repository = "https://ci:top secret@host/r"}).repository, "https://host/r");
}

TEST_F(StoreTest, DropsCredentialsFromTheRepository) {
  RunRecord run = night_run(1);
  run.repository = "https://bot:s3/cr@t@example.org/team/assay.git?token=s3";
  store.begin_run(run);
  EXPECT_EQ(store.runs()[0].repository, "https://example.org/team/assay.git");
}

TEST_F(StoreTest, FindsRunsByAgeIdAndCommit) {
  const std::string first = store_run(store, night_run(1), {});
  RunRecord named = night_run(10);
  named.id = "run-of-ten";
  store_run(store, named, {});
  RunRecord gate = night_run(1);
  gate.kind = RunKind::gate;
  store_run(store, gate, {});
  store_run(store, night_run(11), {});

  EXPECT_EQ(store.find_run("").commit, "c11");
  EXPECT_EQ(store.find_run("latest~1").commit, "c10");
  EXPECT_EQ(store.find_run("run-of").commit, "c10");
  EXPECT_EQ(store.find_run("c1").id, first);
  EXPECT_THAT(refusal([&] { store.find_run("c"); }), HasSubstr("give more characters"));
  EXPECT_THAT(refusal([&] { store.find_run("%"); }), HasSubstr("no run or commit '%'"));
  EXPECT_THAT(refusal([&] { store.find_run("latest~9"); }), HasSubstr("no run"));
  EXPECT_THAT(store.runs({.kinds = history_kinds}), SizeIs(3));
  EXPECT_THAT(store.runs({.matrix = "nightly", .device = "host", .commit = "c1", .limit = 2}), SizeIs(2));
  EXPECT_THAT(store.runs({.device = "phone"}), SizeIs(0));
}

TEST_F(StoreTest, ACellIsStoredWholeOrNotAtAll) {
  const std::string id = store_run(store, night_run(1), {cell_with("a", "kl", 1)});
  CellRecord twice = cell_with("a", "kl", 2);
  twice.measurements.push_back(twice.measurements[0]);
  EXPECT_THAT(refusal([&] { store.add_cell(id, twice); }), HasSubstr("two values of kl"));
  EXPECT_EQ(store.cells(id).at(0).find("kl")->value, 1);
}

TEST_F(StoreTest, AFullDiskLosesNothing) {
  const std::string id = store_run(store, night_run(1), {cell_with("a", "kl", 1)});
  CellRecord large = cell_with("a", "kl", 2);
  large.log.assign(1 << 20, 'x');
  store.database().exec("PRAGMA max_page_count = 1");
  EXPECT_THAT([&] { store.add_cell(id, large); }, testing::ThrowsMessage<std::runtime_error>(testing::AllOf(
                                                      HasSubstr("assay.db"), HasSubstr("disk is full"))));
  EXPECT_EQ(store.cells(id).at(0).find("kl")->value, 1);

  store.database().exec("PRAGMA max_page_count = 100000");
  store.add_cell(id, large);
  EXPECT_EQ(store.cells(id).at(0).find("kl")->value, 2);
}

TEST_F(StoreTest, AKilledWriterLosesNoFinishedCell) {
  const std::string id = store.begin_run(night_run(1)).id;
  const pid_t child = fork();
  if (child == 0) {
    Store own(store.path());
    own.add_cell(id, cell_with("finished", "kl", 1));
    own.transaction([&] {
      // Too large for SQLite's cache, so part of it has reached the file.
      own.add_cell(id, {.name = "unfinished", .log = std::string(8 << 20, 'x')});
      raise(SIGKILL);
    });
  }
  waitpid(child, nullptr, 0);
  EXPECT_THAT(store.cells(id), ElementsAre(testing::Field(&CellRecord::name, "finished")));
}

TEST(Store, TwoWritersCreateAndShareADatabase) {
  const Scratch scratch;
  const auto write = [&] {
    Store store(scratch / "shared.db");
    const std::string id = store.begin_run(night_run(1)).id;
    for (int i = 0; i < 25; ++i) store.add_cell(id, cell_with(std::to_string(i), "kl", i));
  };
  std::thread other(write);
  write();
  other.join();
  const Store store(scratch / "shared.db");
  ASSERT_THAT(store.runs(), SizeIs(2));
  for (const RunRecord& run : store.runs()) EXPECT_THAT(store.cells(run.id), SizeIs(25));
}

TEST(Store, UpgradesEveryOlderSchemaAndKeepsItsRuns) {
  for (std::size_t version = 1; version < migrations().size(); ++version) {
    const Scratch scratch;
    {
      SQLite::Database old(scratch / "old.db", SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
      for (const char* script : migrations().first(version)) old.exec(script);
      old.exec("PRAGMA application_id = " + std::to_string(assay_application_id));
      old.exec("PRAGMA user_version = " + std::to_string(version));
      old.exec("INSERT INTO runs (uuid, kind, matrix, started) VALUES ('kept', 'run', 'smoke', 1)");
    }
    Store store(scratch / "old.db");
    pin_baseline(store, {.matrix = "smoke", .run_id = "kept"});
    EXPECT_EQ(store.find_run("latest").id, "kept");
    EXPECT_EQ(Query(store, "PRAGMA user_version").run(), migrations().size());
  }
}

TEST_F(StoreTest, AFailedMigrationChangesNothing) {
  std::vector<const char*> scripts(migrations().begin(), migrations().end());
  scripts.insert(scripts.end(), {"CREATE TABLE added (x)", "NOT SQL"});
  EXPECT_THROW(migrate(store, scripts), std::runtime_error);
  EXPECT_FALSE(store.database().tableExists("added"));
  EXPECT_EQ(Query(store, "PRAGMA user_version").run(), migrations().size());
}

TEST_F(StoreTest, RefusesOtherFilesAndLeavesThemUntouched) {
  const std::string whole = bytes_of(store.path());
  store.database().exec("PRAGMA user_version = 99");
  SQLite::Database(scratch / "other.db", SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
      .exec("CREATE TABLE runs (x)");
  scratch.write("notes.txt", "These are my notes.");
  scratch.write("byte.txt", "x");
  scratch.write("cut.db", whole.substr(0, whole.size() / 2));
  for (const auto& [name, cause] : {std::pair{"assay.db", "newer Assay"},
                                    {"other.db", "another program's"},
                                    {"notes.txt", "not a database"},
                                    {"byte.txt", "not a database"},
                                    {"cut.db", "malformed"}}) {
    const std::filesystem::path file = scratch / name;
    const std::string before = bytes_of(file);
    EXPECT_THAT(refusal([&] { Store{file}; }), testing::AllOf(HasSubstr(name), HasSubstr(cause)));
    EXPECT_EQ(bytes_of(file), before) << name;
  }
  EXPECT_THAT(refusal([&] { Store(scratch / "none.db", Store::Open::existing); }),
              HasSubstr("does not exist"));
  EXPECT_FALSE(exists(scratch / "none.db"));
  EXPECT_THAT(refusal([&] { Store(scratch / "no/folder.db"); }), HasSubstr("unable to open"));
}

TEST_F(StoreTest, TheLatestPinOfEachDeviceIsItsBaseline) {
  const Baseline old{"nightly", "host", store_run(store, night_run(1), {}), "r1", "first", 10};
  const Baseline moved{"nightly", "host", store_run(store, night_run(2), {}), "r2", "accepted", 20};
  const Baseline phone{"nightly", "phone", old.run_id, "r1", "first", 30};
  for (const Baseline& baseline : {old, moved, phone}) pin_baseline(store, baseline);
  EXPECT_THAT(baselines(store), ElementsAre(moved, phone));
  EXPECT_EQ(find_baseline(store, "nightly", "host"), moved);
  EXPECT_EQ(find_baseline(store, "smoke", "host"), std::nullopt);
  EXPECT_THAT(refusal([&] { pin_baseline(store, {.run_id = "missing"}); }), HasSubstr("no run missing"));
}

TEST_F(StoreTest, AlertsAreUpdatedInPlace) {
  Alert alert{.matrix = "nightly", .cell = "a", .metric = "kl", .before = 1, .after = 2, .effect = 1};
  alert.id = save_alert(store, alert);
  alert.state = AlertState::ongoing;
  alert.culprit = "c7";
  alert.muted_until = 99;
  EXPECT_EQ(save_alert(store, alert), alert.id);
  save_alert(store, {.matrix = "smoke"});

  const std::vector<Alert> found = alerts(store, "nightly");
  ASSERT_THAT(found, SizeIs(1));
  EXPECT_EQ(std::tie(found[0].state, found[0].culprit, found[0].muted_until, found[0].after),
            std::tie(alert.state, alert.culprit, alert.muted_until, alert.after));
  EXPECT_TRUE(std::isnan(found[0].low));
  EXPECT_THAT(alerts(store), SizeIs(2));
}

TEST_F(StoreTest, ProbesComeBackBySearchInOrder) {
  const ProbeRecord first{"search", "c9", "bad", "", "{}", 5};
  const ProbeRecord second{"search", "c4", "good", "", "", 6};
  for (const ProbeRecord& probe : {first, {.search = "other"}, second}) add_probe(store, probe);
  EXPECT_THAT(probes(store, "search"), ElementsAre(first, second));
}

}  // namespace
}  // namespace assay
