// The runner on real workers and the bundled model.
#include "assay/harness/run/runner.h"

#include <algorithm>
#include <cmath>

#include "assay/harness/run/scoring.h"
#include "assay/harness/run/timing_worker.h"
#include "assay/harness/supervision/command.h"
#include "assay/runtime/platform/file.h"
#include "harness/isolated.h"

namespace assay {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

constexpr std::uint64_t mib = 1 << 20;

Cell model_cell(Settings settings = {}) {
  settings.merge(Settings{{"model", "bundled"},
                          {"backend", "portable"},
                          {"threads", "1"},
                          {"prompt", "8"},
                          {"generate", "2"},
                          {"windows", "2"},
                          {"window", "24"},
                          {"steps", "3"}});
  return {.name = "cell", .settings = settings};
}

double value(const Evaluation& evaluation, const std::string& metric) {
  const Measurement* found = evaluation.record.find(metric);
  return found != nullptr ? found->value : NAN;
}

std::vector<std::string> stages(const Evaluation& evaluation) {
  std::vector<std::string> names;
  names.reserve(evaluation.record.stages.size());
  for (const StageRecord& stage : evaluation.record.stages) names.push_back(stage.name);
  return names;
}

class RealWorker : public Isolated {
 protected:
  /// Another build of the worker, which is the real one inside a shell line.
  WorkerBuild wrapped(const std::string& before, const std::string& after = "") {
    const fs::path script =
        scratch.write("worker" + std::to_string(++wrappers_),
                      "#!/bin/sh\n" + before + shell_word(worker_executable().string()) + after);
    fs::permissions(script, fs::perms::owner_all);
    return {.executable = script};
  }

  /// A build that adds a line to the log of requests for each one it gets.
  WorkerBuild logged() { return wrapped("tee -a " + (scratch / "requests").string() + " | "); }

  int opened(const std::string& stage) const {
    std::ifstream requests(scratch / "requests");
    int count = 0;
    for (std::string line; std::getline(requests, line);)
      count += line.find("\"stage\":\"" + stage) != line.npos;
    return count;
  }

  Instrument instrument;
  Runner runner{instrument, {}};

 private:
  int wrappers_ = 0;
};

TEST_F(RealWorker, RecordsEveryMetricOfAFloatCell) {
  Cell speculating = model_cell();
  speculating.settings["speculation"] = "lookup";
  speculating.settings["sustain"] = "1";
  const Evaluation cell = runner.run(speculating);
  ASSERT_EQ(cell.record.status, CellStatus::ok) << cell.record.message;
  for (const Metric& metric : builtin_metrics()) {
    if (metric.name == "device_peak_bytes" || metric.name == "slowest_shard_ms")
      continue;  // A CPU has neither.
    EXPECT_GE(value(cell, metric.name), 0) << metric.name;
  }
  EXPECT_LT(value(cell, "kl"), 1e-5);
  EXPECT_EQ(value(cell, "top1"), 1);
  EXPECT_EQ(cell.record.find("kl")->samples.size(), 2);
  EXPECT_EQ(cell.record.find("decode_tok_s")->samples.size(), 3);
  EXPECT_THAT(stages(cell), ElementsAre("export", "accuracy", "timing"));
  EXPECT_EQ(cell.record.conditions.threads, 1);
  EXPECT_EQ(cell.record.conditions.reference, instrument.reference(model_cell()).hash);
  EXPECT_EQ(diagnosis_of(cell.record).resolved.at("max_context"), "24");
  EXPECT_TRUE(fs::is_empty(scratch / "cache/scratch"));
}

TEST_F(RealWorker, ScoresAlikeInEveryWayOfFeedingTokens) {
  const double expected = value(runner.evaluate(model_cell({{"steps", "0"}})), "perplexity");
  for (const Settings& way :
       {Settings{{"steps", "23"}}, Settings{{"kv", "off"}}, Settings{{"shapes", "static"}},
        Settings{{"kv", "off"}, {"shapes", "static"}}}) {
    const Evaluation cell = runner.evaluate(model_cell(way));
    EXPECT_NEAR(value(cell, "perplexity"), expected, expected * 1e-4);
    ASSERT_FALSE(cell.diagnosis.block_errors.empty());
    EXPECT_LT(cell.diagnosis.block_errors.back().second, 1e-4);
  }
}

TEST_F(RealWorker, ShowsTheFirstBlockWithAnError) {
  // An int8 cache leaves the embedding exact, and touches every layer after it.
  const auto errors = runner.evaluate(model_cell({{"kv", "kv8"}})).diagnosis.block_errors;
  ASSERT_EQ(errors.size(), 5);
  EXPECT_EQ(errors[0].second, 0);
  EXPECT_GT(errors[1].second, 1e-4);
}

TEST_F(RealWorker, FailsAnExpectationButStillTimesTheCell) {
  Cell cell = model_cell({{"qmode", "torchao:8da2w"}});
  cell.expectations = {{"kl", true, 0.01}};
  const Evaluation result = runner.run(cell);
  EXPECT_EQ(result.record.status, CellStatus::failed_expectation);
  EXPECT_THAT(result.record.message, HasSubstr("expected at most 0.01"));
  EXPECT_GT(value(result, "decode_tok_s"), 0);
}

TEST_F(RealWorker, SkipsWithAReasonAndRefusesAnUnknownSetting) {
  const CellRecord skipped = runner.run(model_cell({{"backend", "abacus"}})).record;
  EXPECT_EQ(skipped.status, CellStatus::skipped);
  EXPECT_THAT(skipped.message, HasSubstr("no back end named abacus"));
  const CellRecord refused = runner.run(model_cell({{"colour", "red"}})).record;
  EXPECT_EQ(refused.status, CellStatus::crashed);
  EXPECT_EQ(refused.stage, "export");
  EXPECT_THAT(refused.message, HasSubstr("colour"));
}

TEST_F(RealWorker, SharesOneCalibration) {
  Runner counted(instrument, logged());
  for (const char* qmode : {"none", "8da4w"}) {
    const Evaluation cell = counted.export_cell(
        model_cell({{"qmode", qmode}, {"kv", "kv8static"}, {"calibration_tokens", "64"}}));
    EXPECT_THAT(stages(cell), ElementsAre("calibrate", "export")) << cell.record.message;
    EXPECT_FALSE(cell.diagnosis.ranges.empty());
  }
  EXPECT_EQ(opened("calibrate"), 1);
  EXPECT_EQ(opened("export"), 2);
}

TEST_F(RealWorker, KeepsTheReferenceAcrossBuildsUntilItIsRenewed) {
  const Cell cell = model_cell();
  const std::string kept = instrument.reference(cell).hash;
  EXPECT_EQ(Instrument(logged()).reference(cell).hash, kept);
  EXPECT_EQ(opened("reference"), 0);

  for (int again = 0; again < 2; ++again) Instrument(logged(), ReferenceSource::this_build).reference(cell);
  EXPECT_EQ(opened("reference"), 1);
  Instrument(logged(), ReferenceSource::renewed).reference(cell);
  EXPECT_EQ(opened("reference"), 2);

  for (const auto& file : fs::directory_iterator(scratch / "cache/references/kept"))
    fs::resize_file(file, 500);
  EXPECT_EQ(Instrument(logged()).reference(cell).hash, kept);
  EXPECT_EQ(opened("reference"), 3);
}

TEST_F(RealWorker, FailsAProgramThatGivesNaN) {
  Runner poisoned(instrument,
                  wrapped("", R"( | sed -u 's/"log_probabilities":\[\[[^,]*/"log_probabilities":[[null/')"));
  const CellRecord record = poisoned.run(model_cell()).record;
  EXPECT_EQ(record.status, CellStatus::crashed);
  EXPECT_EQ(record.stage, "accuracy");
  EXPECT_THAT(record.message, HasSubstr("not finite"));
}

TEST_F(RealWorker, RejectsScoresOfTheWrongShape) {
  Runner short_of_one(instrument, wrapped("", R"( | sed -u 's/"best":\[[0-9]*,/"best":[/')"));
  EXPECT_TRUE(short_of_one.evaluate(model_cell()).nonsense);
}

TEST_F(RealWorker, AlternatesTwoLiveWorkers) {
  const Cell cell = model_cell({{"depth", "5"}});
  const Evaluation exported = runner.export_cell(cell);
  TimingWorker first(runner, cell, exported);
  TimingWorker second(runner, cell, exported);
  for (TimingWorker* worker : {&first, &second, &second, &first}) {
    EXPECT_THAT(worker->slice().value(), ElementsAre(Key("decode_tok_s"), Key("prefill_tok_s")));
  }
  EXPECT_THAT(first.profile(), Contains(Key(testing::StartsWith("decode/"))));
  EXPECT_THAT(first.close(), ElementsAre(Key("load_ms"), Key("run_anon_bytes"), Key("run_peak_bytes"),
                                         Key("ttft_ms"), Key("warmup_ms")));
}

TEST_F(RealWorker, ExportsManySmallTensorsInLittleMemory) {
  const auto export_peak = [&](int layers, std::uint64_t cap) {
    const Cell cell{
        .settings = {{"model", "random:vocabulary=1024,width=256,layers=" + std::to_string(layers)},
                     {"backend", "portable"},
                     {"qmode", "8da4w"},
                     {"algorithm", "rtn"},
                     {"threads", "2"}},
        .limits = {.memory_bytes = cap}};
    const Evaluation exported = runner.run(cell);
    EXPECT_THAT(stages(exported), ElementsAre("export"));
    return value(exported, "export_peak_bytes");
  };
  // 128 such layers are 256 MiB of bf16.
  EXPECT_LT(export_peak(128, 384 * mib), export_peak(2, 384 * mib) + 16 * mib);
}

TEST_F(RealWorker, CallsACellPastItsCapOutOfMemory) {
  Cell cell = model_cell(
      {{"model", "random:vocabulary=100000,width=64,layers=1"}, {"window", "129"}, {"windows", "1"}});
  cell.limits.memory_bytes = 40 * mib;  // One call's logits take 48 MiB.
  const CellRecord record = runner.run(cell).record;
  EXPECT_EQ(record.status, CellStatus::out_of_memory);
  EXPECT_EQ(record.stage, "accuracy");
  EXPECT_NE(record.find("file_bytes"), nullptr);
}

TEST_F(RealWorker, KeepsNoPerplexityOfRandomIds) {
  const Evaluation cell = runner.evaluate(model_cell({{"model", "random:vocabulary=300,width=64,layers=1"}}));
  EXPECT_LT(value(cell, "kl"), 1e-5);
  EXPECT_EQ(cell.record.find("perplexity"), nullptr);
}

TEST_F(RealWorker, RefusesTextThatCannotGiveAnHonestResult) {
  const auto refused = [&](const Settings& settings) {
    return refusal([&] { instrument.inputs(model_cell(settings)); });
  };
  const std::string text = read_text(data_folder() / "bundled/evaluation.txt");
  EXPECT_THAT(refused({{"text", scratch.write("empty.txt", "")}}), HasSubstr("empty.txt: the file is empty"));
  EXPECT_THAT(
      refused({{"calibration_tokens", "64"}, {"calibration_file", scratch.write("short.txt", "Hello")}}),
      HasSubstr("calibrates on 64"));
  EXPECT_THAT(refused({{"calibration_tokens", "128"},
                       {"window", "128"},
                       {"calibration_file", scratch.write("copy.txt", text + "And one more line.")}}),
              HasSubstr("share a passage"));
}

TEST_F(RealWorker, ReadsTextAsUsersSaveIt) {
  const auto windows = [&](const std::string& name, const std::string& text) {
    return instrument.inputs(model_cell({{"text", scratch.write(name, text)}})).windows;
  };
  const auto clean = windows("unix.txt", "One line.\nAnother.\n");
  EXPECT_EQ(clean.size(), 1);
  EXPECT_EQ(windows("windows.txt",
                    "\xEF\xBB\xBF"
                    "One line.\r\nAnother.\r\n"),
            clean);
}

TEST(Scoring, MatchesTheDefinitions) {
  // Two windows of one position each. Rows hold the next token, then the reference's two likeliest.
  const auto logs = [](double next, double a, double b) {
    return std::vector{std::log(next), std::log(a), std::log(b)};
  };
  const Reply reference{.log_probabilities = {logs(0.5, 0.5, 0.25), logs(0.1, 0.6, 0.3)}, .best = {7, 8}};
  const Reply scored{.log_probabilities = {logs(0.25, 0.25, 0.25), logs(0.01, 0.6, 0.3)}, .best = {9, 8}};
  const auto measured = score_windows({.windows = {{0, 7}, {0, 1}}}, reference, scored);
  const double first_kl = 0.5 * std::log(2) + 0.25 * std::log(0.5);
  EXPECT_NEAR(measured[0].value, 20, 1e-9);
  EXPECT_THAT(measured[1].samples,
              ElementsAre(testing::DoubleNear(first_kl, 1e-12), testing::DoubleNear(0, 1e-12)));
  EXPECT_NEAR(measured[1].value, first_kl / 2, 1e-12);
  EXPECT_EQ(measured[2].value, 0.5);
}

}  // namespace
}  // namespace assay
