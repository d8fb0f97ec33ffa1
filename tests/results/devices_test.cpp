// What the results say of devices and emulators, and how databases are joined.

#include "assay/results/history/changes.h"
#include "assay/results/history/compare.h"
#include "assay/results/history/pick.h"
#include "assay/results/interchange/formats.h"
#include "assay/results/interchange/import.h"
#include "assay/results/quantity.h"
#include "assay/results/store/merge.h"
#include "assay/results/store/query.h"
#include "assay/results/store/schema.h"
#include "assay/results/store/triage.h"
#include "results/records.h"
#include "scratch.h"

namespace assay {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

CellRecord recipe(const std::string& name, const std::map<std::string, double>& values,
                  const std::string& emulator = "") {
  CellRecord cell{
      .name = name, .settings = {{"model", "m"}, {"qmode", name}}, .conditions = {.emulator = emulator}};
  for (const auto& [metric, value] : values)
    cell.measurements.push_back({metric_named(metric), value, {value * 0.99, value * 1.01}});
  return cell;
}

RunRecord run_on(const std::string& device, int night = 1) {
  RunRecord run = night_run(night);
  run.device = device;
  return run;
}

class DeviceResults : public testing::Test {
 protected:
  MergeCounts merge_from(const std::filesystem::path& file) {
    const Store other(file, Store::Open::copy);
    return merge(store, {&other, 1});
  }

  Scratch scratch;
  Store store{scratch / "assay.db"};
};

TEST_F(DeviceResults, AnEmulatorsTimingsMakeNoChangePointButItsAccuracyDoes) {
  for (int night = 0; night < 30; ++night) {
    const double step = night < 15 ? 1 : 2;
    store_run(store, night_run(night),
              {recipe("a", {{"decode_tok_s", 100 / step + night % 3}, {"kl", step}}, "lavapipe")});
  }
  const History history = load_history(store);
  const std::vector<ChangePoint> changes = find_changes(history);
  ASSERT_EQ(changes.size(), 1);
  EXPECT_EQ(history.metrics[changes[0].metric].name, "kl");
}

TEST_F(DeviceResults, EveryFormatLabelsAnEmulatorsTimingsOrLeavesThemOut) {
  const std::string id =
      store_run(store, night_run(1), {recipe("a", {{"decode_tok_s", 5}, {"kl", 1}}, "lavapipe")});
  const auto format = [&](const char* name) { return format_run(name, store.find_run(id), store.cells(id)); };
  for (const char* name : {"table", "markdown", "json", "csv"})
    EXPECT_THAT(format(name), HasSubstr("lavapipe")) << name;
  for (const char* name : {"gbench", "bencher", "github-action-benchmark-bigger", "pytorch"})
    EXPECT_THAT(format(name), Not(HasSubstr("decode_tok_s"))) << name;
  EXPECT_EQ(read_import(format("csv"), {}).at(0).cells.at(0).conditions.emulator, "lavapipe");
}

TEST_F(DeviceResults, DevicesAreComparedOnTheCellsTheyShare) {
  CellRecord on_phone = recipe("a", {{"decode_tok_s", 25}, {"kl", 0.2}});
  on_phone.conditions.threads = 4;
  store_run(store, run_on("qemu"), {recipe("a", {{"decode_tok_s", 1}, {"kl", 0.1}}, "qemu-aarch64")});
  store_run(store, run_on("host"),
            {recipe("a", {{"decode_tok_s", 100}, {"kl", 0.1}}), recipe("b", {{"kl", 1}})});
  store_run(store, run_on("phone"), {on_phone});

  const StoredComparison real = compare_stored(store, "host", "phone");
  EXPECT_EQ(real.differences.size(), 2);
  EXPECT_THAT(real.accuracy_differs(), ElementsAre("a"));
  EXPECT_THAT(comparison_text(real, false),
              testing::ContainsRegex("0.25x +0.2[0-9]* to 0.2[0-9]* +samples +worse"));

  const StoredComparison emulated = compare_stored(store, "host", "qemu");
  EXPECT_THAT(emulated.accuracy_differs(), IsEmpty());
  EXPECT_EQ(emulated.differences.back().verdict, "emulated");
  EXPECT_THAT(comparison_text(emulated, false), Not(HasSubstr("0.01x")));

  const std::vector<StoredComparison> all = compare_devices(store, load_history(store));
  ASSERT_EQ(all.size(), 2);
  EXPECT_EQ(all[0].device_a, "host");
}

TEST_F(DeviceResults, PickTakesTheBestWithinTheLimitsAndNeverAnEmulatorsWord) {
  CellRecord failed = recipe("failed", {{"decode_tok_s", 900}, {"kl", 0}, {"run_peak_bytes", 1}});
  failed.status = CellStatus::failed_expectation;
  store_run(store, night_run(1), {recipe("slow", {{"decode_tok_s", 999}, {"kl", 0}, {"run_peak_bytes", 1}})});
  store_run(
      store, night_run(2),
      {recipe("slow", {{"decode_tok_s", 10}, {"kl", 0.01}, {"run_peak_bytes", 90}}),
       recipe("good", {{"decode_tok_s", 20}, {"kl", 0.1}, {"run_peak_bytes", 50}}),
       recipe("rough", {{"decode_tok_s", 40}, {"kl", 0.5}, {"run_peak_bytes", 30}}),
       recipe("gpu", {{"decode_tok_s", 80}, {"kl", 0.1}, {"run_peak_bytes", 20}, {"device_peak_bytes", 90}}),
       recipe("npu", {{"decode_tok_s", 500}, {"kl", 0}, {"run_peak_bytes", 1}}, "the HTP emulator"), failed});
  const auto pick = [&](const PickQuestion& question) {
    return pick_recipes(load_history(store), question).at(0);
  };

  EXPECT_EQ(pick({}).cell.name, "gpu");
  const Pick limited = pick({{{"kl", 0.1}, {total_memory_metric, 100}}});
  EXPECT_EQ(limited.cell.name, "good");
  EXPECT_EQ(std::pair(limited.within_limits, limited.candidates), std::pair(2, 4));
  EXPECT_EQ(pick({{{total_memory_metric, 100}}, "kl"}).cell.name, "slow");
  const Pick nearest = pick({{{total_memory_metric, 25}}});
  EXPECT_EQ(nearest.cell.name, "rough");
  EXPECT_EQ(nearest.missed.size(), 1);
}

TEST_F(DeviceResults, MergingAgainAddsNothingButWhatIsNew) {
  Store lab(scratch / "lab.db");
  const std::string old_run = store_run(lab, night_run(1), {recipe("a", {{"kl", 1}}, "lavapipe")});
  const RunRecord unfinished = lab.begin_run(night_run(2));
  pin_baseline(lab, {"nightly", "host", old_run, "", "old", 10});
  Alert alert{.matrix = "nightly", .cell = "a", .first_run = old_run, .last_run = old_run};
  alert.id = save_alert(lab, alert);
  add_probe(lab, {"search", "c1", "good"});
  std::filesystem::copy_file(lab.path(), scratch / "stale.db");
  pin_baseline(store, {"nightly", "host", store_run(store, night_run(3), {}), "", "new", 20});

  const auto counts = [&](const char* file) {
    const auto [runs, cells, triage] = merge_from(scratch / file);
    return std::vector{runs, cells, triage};
  };
  EXPECT_THAT(counts("lab.db"), ElementsAre(2, 1, 3));
  EXPECT_THAT(counts("lab.db"), ElementsAre(0, 0, 0));
  EXPECT_THAT(counts("assay.db"), ElementsAre(0, 0, 0));
  EXPECT_EQ(store.cells(old_run), lab.cells(old_run));
  EXPECT_EQ(baselines(store).at(0).reason, "new");

  lab.add_cell(unfinished.id, recipe("a", {{"kl", 2}}));
  lab.finish_run(unfinished.id);
  alert.state = AlertState::fixed;
  alert.last_run = unfinished.id;
  save_alert(lab, alert);
  EXPECT_THAT(counts("lab.db"), ElementsAre(1, 1, 1));
  EXPECT_THAT(counts("stale.db"), ElementsAre(0, 0, 0));
  EXPECT_EQ(alerts(store).at(0).state, AlertState::fixed);
  EXPECT_NE(store.run_with_id(unfinished.id)->finished, 0);
}

TEST_F(DeviceResults, AReleasedDatabaseKeepsItsResultsAndIsOnlyReadByAMerge) {
  SQLite::Database old(scratch / "old.db", SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
  for (const char* script : migrations().first(2)) old.exec(script);
  old.exec("PRAGMA application_id = " + std::to_string(assay_application_id) +
           R"sql(; PRAGMA user_version = 2;
      INSERT INTO runs (uuid, kind, matrix, started) VALUES ('kept', 'run', 'smoke', 1);
      INSERT INTO cells VALUES (1, 'a', '{}');
      INSERT INTO conditions VALUES (7, 'host', 'Linux', 2, 't', 'm', 'r');
      INSERT INTO results (run, cell, conditions, status, name) VALUES (1, 1, 7, 'ok', 'a'))sql");
  const Conditions expected{"host", "Linux", 2, "t", "m", "r"};

  merge_from(scratch / "old.db");
  EXPECT_EQ(store.cells("kept").at(0).conditions, expected);
  EXPECT_EQ(old.execAndGet("PRAGMA user_version").getInt(), 2);

  const Store upgraded(scratch / "old.db");
  EXPECT_EQ(upgraded.cells("kept").at(0).conditions, expected);
  EXPECT_EQ(Query(upgraded, "SELECT count(*) FROM measurements WHERE emulator = ''").run(), 1);
  EXPECT_THAT(refusal([&] { merge_from(scratch.write("notes.db", "not a database")); }),
              HasSubstr("notes.db"));
}

TEST(Quantities, AreReadInTheirMetricsUnit) {
  EXPECT_EQ(parse_quantity("1.5GiB", "B"), 0x1.8p30);
  EXPECT_EQ(parse_quantity("200 MB", "B"), 2e8);
  EXPECT_EQ(parse_bytes("90mb"), 90'000'000);
  EXPECT_EQ(parse_bytes("2 TiB"), std::uint64_t{2} << 40);
  EXPECT_EQ(parse_bytes("1e30"), std::uint64_t{1} << 60);
  EXPECT_EQ(parse_quantity("2s", "ms"), 2000);
  EXPECT_EQ(parse_quantity("250", "ms"), 250);
  for (const char* text : {"", "2s", "1,5GiB", "-1", "inf", "GiB"})
    EXPECT_THAT(refusal([&] { parse_quantity(text, "B"); }), HasSubstr("such as 1.5GiB")) << text;
}

}  // namespace
}  // namespace assay
