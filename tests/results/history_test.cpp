#include "assay/results/history/history.h"

#include <nlohmann/json.hpp>

#include <random>

#include "assay/results/history/changes.h"
#include "assay/results/history/compare.h"
#include "assay/results/report/report.h"
#include "assay/results/statistics/steps.h"
#include "results/records.h"
#include "scratch.h"

namespace assay {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

/// Stretches of (count, level), with relative normal noise.
std::vector<double> noisy(const std::vector<std::pair<int, double>>& levels, double noise,
                          unsigned seed = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal;
  std::vector<double> values;
  for (const auto& [count, level] : levels) {
    for (int i = 0; i < count; ++i) values.push_back(level * (1 + noise * normal(random)));
  }
  return values;
}

std::vector<std::size_t> places(const std::vector<double>& values, const Metric& metric = {}) {
  std::vector<std::size_t> indices;
  for (const LevelStep& step : find_steps(values, metric)) indices.push_back(step.index);
  return indices;
}

TEST(Steps, FindsEachStepAndItsLevels) {
  const std::vector<LevelStep> steps = find_steps(noisy({{50, 100}, {40, 110}, {60, 90}}, 0.01), {});
  ASSERT_THAT(steps, ElementsAre(Field(&LevelStep::index, 50), Field(&LevelStep::index, 90)));
  EXPECT_NEAR(steps[0].before, 100, 1);
  EXPECT_NEAR(steps[0].after, 110, 1);
  EXPECT_NEAR(steps[1].after, 90, 1);
}

TEST(Steps, NoiseAloneRarelyAlarms) {
  std::size_t alarms = 0;
  for (unsigned seed = 0; seed < 500; ++seed) alarms += places(noisy({{6 + seed, 100}}, 0.05, seed)).size();
  EXPECT_LE(alarms, 5);
}

TEST(Steps, SpikesAreNoSteps) {
  std::vector<double> values = noisy({{100, 100}}, 0.01);
  for (const int spike : {0, 20, 50, 51, 98, 99}) values[spike] *= 3;
  EXPECT_THAT(places(values), IsEmpty());
}

TEST(Steps, SeesAStepThroughTwoModes) {
  std::vector<double> values = noisy({{100, 100}, {100, 108}}, 0.005);
  std::mt19937 coin(2);
  for (double& value : values) value *= coin() % 2 == 0 ? 1 : 40;
  const std::vector<LevelStep> steps = find_steps(values, {});
  ASSERT_THAT(steps, SizeIs(1));
  EXPECT_NEAR(steps[0].index, 100, 3);
  EXPECT_NEAR(steps[0].after / steps[0].before, 1.08, 0.01);
}

TEST(Steps, ThreeValuesConfirmALargeStep) {
  EXPECT_THAT(places(noisy({{30, 100}, {3, 120}}, 0.01)), ElementsAre(30));
  EXPECT_THAT(places(noisy({{30, 100}, {5, 150}, {30, 100}}, 0.01)), ElementsAre(30, 35));
}

TEST(Steps, AStepUnderTheFloorCountsOnlyWhenOthersAddToIt) {
  EXPECT_THAT(places(noisy({{50, 100}, {50, 101.5}}, 0.001)), IsEmpty());
  EXPECT_THAT(places(noisy({{50, 100}, {50, 101.5}}, 0.001), {.floor = 0.01}), ElementsAre(50));
  std::vector<std::pair<int, double>> drift;
  drift.reserve(30);
  for (int night = 0; night < 30; ++night) drift.emplace_back(1, std::pow(1.01, night));
  EXPECT_THAT(places(noisy(drift, 0.003)), testing::Not(IsEmpty()));
}

TEST(Steps, TakesConstantZeroNegativeAndExtremeValues) {
  EXPECT_THAT(places({}), IsEmpty());
  EXPECT_THAT(places(std::vector<double>(50, 0)), IsEmpty());
  EXPECT_THAT(places(noisy({{20, 0}, {20, 5}}, 0)), ElementsAre(20));
  EXPECT_THAT(places(noisy({{20, -10}, {20, 10}}, 0.01)), ElementsAre(20));
  EXPECT_THAT(places(noisy({{20, 1e-300}, {20, 1e300}}, 0)), ElementsAre(20));
}

TEST(Steps, OneValueOfADeterministicMetricIsProof) {
  const Metric& kl = metric_named("kl");
  EXPECT_THAT(places({0.1, 0.1001, 0.1, 0.2}, kl), ElementsAre(3));
  EXPECT_THAT(places({0.100, 0.102, 0.104, 0.106}, kl), ElementsAre(3));
}

struct HistoryTest : testing::Test {
  Scratch scratch;
  Store store{scratch / "assay.db"};

  std::string add(const RunRecord& run, const std::string& metric, double value,
                  std::vector<double> samples = {}) {
    return store_run(store, run, {cell_with("a", metric, value, std::move(samples))});
  }

  nlohmann::json changes(const HistoryFilter& filter = {}) const {
    const History history = load_history(store, filter);
    return nlohmann::json::parse(changes_json(history, find_changes(history)));
  }

  StoredDifference only_difference(const std::string& a, const std::string& b) const {
    const StoredComparison comparison = compare_stored(store, a, b);
    EXPECT_THAT(comparison.differences, SizeIs(1));
    return comparison.differences.at(0);
  }
};

TEST_F(HistoryTest, NamesTheFirstCommitAtTheNewLevel) {
  const std::vector<double> rates = noisy({{20, 100}, {10, 80}}, 0.01);
  // Measured newest first, as when filling in the past.
  for (int night = 29; night >= 0; --night) {
    RunRecord run = night_run(night);
    run.started = night_run(99 - night).started;
    add(run, "decode_tok_s", rates[night]);
  }
  add(night_run(30), "kl", 1);
  const nlohmann::json found = changes();
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0]["cell"], "a");
  EXPECT_EQ(found[0]["metric"], "decode_tok_s");
  EXPECT_EQ(found[0]["commit"], "c20");
  EXPECT_EQ(found[0]["previous_commit"], "c19");
  EXPECT_EQ(found[0]["time"], night_run(20).commit_time);
  EXPECT_NEAR(found[0]["after"], 80, 1);
  EXPECT_EQ(found[0]["regression"], true);

  for (const HistoryFilter& filter :
       std::vector<HistoryFilter>{{.matrix = "smoke"},
                                  {.device = "phone"},
                                  {.metric = "kl"},
                                  {.cell = [](const std::string& name) { return name == "b"; }},
                                  {.since = night_run(20).commit_time}}) {
    EXPECT_EQ(changes(filter).size(), 0);
  }
}

TEST_F(HistoryTest, GatesBisectionsAndLocalEditsAreNoHistory) {
  add(night_run(1), "kl", 0.1);
  RunRecord run = night_run(2);
  for (const RunKind kind : {RunKind::gate, RunKind::bisect}) {
    run.kind = kind;
    add(run, "kl", 0.5);
  }
  run = night_run(3);
  run.uncommitted = "edits";
  add(run, "kl", 0.9);
  add(night_run(4), "kl", 0.1);
  EXPECT_EQ(changes().size(), 0);
}

TEST_F(HistoryTest, ANewOsOrReferenceBreaksOnlyWhatItCanMove) {
  for (int night = 0; night < 20; ++night) {
    const bool later = night >= 10;
    RunRecord run = night_run(night);
    run.os = later ? "Linux 7" : "Linux 6";
    CellRecord cell{.name = "a", .conditions = {.reference = later ? "new" : "old"}};
    for (const char* metric : {"decode_tok_s", "kl", "file_bytes"})
      cell.measurements.push_back({metric_named(metric), later ? 2.0 : 1.0});
    store_run(store, run, {cell});
  }
  ASSERT_EQ(changes().size(), 1);
  EXPECT_EQ(changes()[0]["metric"], "file_bytes");
}

TEST_F(HistoryTest, FollowsSettingsThroughARenameAndAFailure) {
  CellRecord cell = cell_with("old name", "perplexity", 20);
  cell.settings = {{"qmode", "int8"}};
  store_run(store, night_run(1), {cell});
  store_run(store, night_run(2),
            {{.name = cell.name, .settings = cell.settings, .status = CellStatus::crashed}});
  cell.name = "new name";
  cell.measurements[0].value = NAN;
  store_run(store, night_run(3), {cell});
  const nlohmann::json found = changes();
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0]["cell"], "new name");
  EXPECT_EQ(found[0]["previous_commit"], "c1");
  EXPECT_EQ(found[0]["regression"], true);
}

TEST_F(HistoryTest, ComparesTwoRunsByTheirSamples) {
  add(night_run(1), "decode_tok_s", 100, {99, 100, 101});
  add(night_run(2), "decode_tok_s", 90, {89, 90, 91});
  const StoredDifference difference = only_difference("latest~1", "latest");
  EXPECT_EQ(difference.verdict, "worse");
  EXPECT_EQ(difference.basis, "samples");
  // Welch's interval of the logarithms, round -10%.
  EXPECT_THAT(difference.interval->low, DoubleNear(-0.1214, 2e-4));
  EXPECT_THAT(difference.interval->high, DoubleNear(-0.0781, 2e-4));
  EXPECT_EQ(only_difference("latest", "latest~1").verdict, "better");
  EXPECT_THAT(comparison_text(compare_stored(store, "c1", "c2"), false),
              HasSubstr("-10.0%  -12.1% to -7.8%  samples  worse?"));
}

TEST_F(HistoryTest, ACommitPoolsItsRunsSoNoiseBetweenThemCounts) {
  for (const double rate : {90, 110, 100}) add(night_run(1), "decode_tok_s", rate, {rate - 0.1, rate + 0.1});
  for (const double rate : {85, 105, 95}) add(night_run(2), "decode_tok_s", rate, {rate - 0.1, rate + 0.1});
  const StoredDifference difference = only_difference("c1", "c2");
  EXPECT_EQ(difference.basis, "runs");
  EXPECT_EQ(difference.verdict, "inconclusive");
}

TEST_F(HistoryTest, HistoryShowsHowFarOneRunMayBeFromTheNext) {
  for (int night = 0; night < 30; ++night) {
    const double rate = night % 2 == 0 ? 100 : 90;
    add(night_run(night), "decode_tok_s", rate, {rate - 0.1, rate + 0.1});
  }
  add(night_run(30), "decode_tok_s", 50, {49.9, 50.1});
  EXPECT_EQ(only_difference("c28", "c29").basis, "history");
  EXPECT_EQ(only_difference("c28", "c29").verdict, "inconclusive");
  EXPECT_EQ(only_difference("c29", "c30").verdict, "worse");
}

TEST_F(HistoryTest, PairsAccuracyByWindow) {
  add(night_run(1), "kl", 0.3, {0.1, 0.3, 0.5});
  add(night_run(2), "kl", 0.36, {0.16, 0.361, 0.559});
  const StoredDifference difference = only_difference("c1", "c2");
  EXPECT_EQ(difference.basis, "windows");
  EXPECT_EQ(difference.verdict, "worse");
}

TEST_F(HistoryTest, FlagsWhatIsUnlike) {
  CellRecord cell = cell_with("a", "decode_tok_s", 100);
  cell.conditions.threads = 2;
  store_run(store, night_run(1), {cell});
  cell.conditions.threads = 4;
  store_run(store, night_run(2), {cell});
  store_run(store, night_run(3), {{.name = "a", .status = CellStatus::out_of_memory}});
  store_run(store, night_run(4), {cell_with("b", "kl", 1)});

  EXPECT_EQ(only_difference("c1", "c2").verdict, "unlike");
  EXPECT_EQ(only_difference("c1", "c2").note, "threads 2 vs 4");
  EXPECT_EQ(only_difference("c1", "c3").verdict, "worse");
  EXPECT_EQ(only_difference("c1", "c3").note, "ok, then out_of_memory");
  EXPECT_THAT(refusal([&] { compare_stored(store, "c1", "c4"); }), HasSubstr("no cell in common"));
}

TEST_F(HistoryTest, ComparesDevicesAtTheLatestCommitTheyShare) {
  RunRecord phone = night_run(1);
  phone.device = "phone";
  phone.os = "Android";
  add(night_run(1), "decode_tok_s", 100, {99, 101});
  add(phone, "decode_tok_s", 25, {24.9, 25.1});
  add(night_run(2), "decode_tok_s", 500);
  const StoredDifference difference = only_difference("host", "phone");
  EXPECT_EQ(difference.before, 100);
  EXPECT_EQ(difference.verdict, "worse");
  EXPECT_EQ(only_difference("latest~2", "latest~1").verdict, "unlike");
}

TEST_F(HistoryTest, NoTextCanEndTheReportsScript) {
  RunRecord run = night_run(1);
  run.subject = "</script><img src=x>\xff";
  add(run, "kl", 1);
  const std::string html = report_html(store, {});
  EXPECT_EQ(html.find("<img src"), std::string::npos);
  EXPECT_NE(html.find("\\u003c/script>\\u003cimg src=x>"), std::string::npos);
}

TEST(Report, LinksOnlyToWebPagesOfCommits) {
  for (const char* remote : {"https://example.org/team/assay.git", "https://example.org/team/assay/",
                             "git@example.org:team/assay.git", "ssh://git@example.org:2222/team/assay"}) {
    EXPECT_EQ(commit_link_prefix(remote), "https://example.org/team/assay/commit/") << remote;
  }
  for (const char* remote :
       {"", "/srv/git/assay", "file:///srv/assay", "javascript:alert(1)", "javascript://x/%0aalert(1)"}) {
    EXPECT_EQ(commit_link_prefix(remote), "") << remote;
  }
}

}  // namespace
}  // namespace assay
