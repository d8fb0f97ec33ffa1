#include "assay/results/statistics/sequential.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

namespace assay {
namespace {

using Noise = std::function<double(std::mt19937&)>;

Noise normal(double spread) {
  return [=](std::mt19937& random) { return spread * std::normal_distribution()(random); };
}

Noise heavy_tailed(double spread) {
  return [=](std::mt19937& random) { return spread * std::student_t_distribution(1.5)(random); };
}

/// The share of trials that end in `wanted`, looking after every launch.
double share(Verdict wanted, double change, const Noise& noise, const Criteria& criteria = {},
             int trials = 300) {
  std::mt19937 random(7);
  int count = 0;
  for (int trial = 0; trial < trials; ++trial) {
    std::vector<double> samples;
    Verdict verdict = Verdict::inconclusive;
    while (verdict == Verdict::inconclusive && samples.size() < 150) {
      samples.push_back(std::log1p(change) + noise(random));
      verdict = judge_launches(samples, criteria).verdict;
    }
    count += static_cast<int>(verdict == wanted);
  }
  return static_cast<double>(count) / trials;
}

TEST(Sequential, RepeatedLooksKeepTheFalseAlarmRate) {
  // Half the floor is the largest change for which the rate is promised, and loud noise the hardest case.
  const Criteria criteria{.false_alarm = 0.05};
  EXPECT_LE(share(Verdict::worse, 0.01, normal(0.1), criteria, 1000), 0.05);
  EXPECT_LE(share(Verdict::worse, 0.01, heavy_tailed(0.05), criteria, 1000), 0.05);
}

TEST(Sequential, AMatrixSharesOneFalseAlarmRate) {
  EXPECT_LE(24 * share(Verdict::worse, 0, normal(0.02), {.comparisons = 24}, 4800), 0.01);
}

TEST(Sequential, ConcludesUnderHeavyTails) {
  const Criteria matrix{.comparisons = 24};
  EXPECT_GE(share(Verdict::same, 0, heavy_tailed(0.01), matrix), 0.98);
  EXPECT_GE(share(Verdict::worse, 0.05, heavy_tailed(0.01), matrix), 0.99);
  EXPECT_GE(share(Verdict::worse, 0.03, heavy_tailed(0.01), matrix), 0.95);
  EXPECT_GE(share(Verdict::better, -0.05, heavy_tailed(0.01), matrix), 0.99);
}

TEST(Sequential, AChangeAtTheFloorIsRarelyTheSame) {
  EXPECT_LE(share(Verdict::same, 0.02, normal(0.02)), 0.1);
}

TEST(Sequential, LoudNoiseIsInconclusiveAndNeverAPass) { EXPECT_EQ(share(Verdict::same, 0, normal(0.5)), 0); }

TEST(Sequential, AFewLaunchesDecideNothing) {
  EXPECT_EQ(judge_launches({}, {}).verdict, Verdict::inconclusive);
  const Judgement two = judge_launches(std::vector{0.5, 0.5}, {});
  EXPECT_EQ(two.verdict, Verdict::inconclusive);
  EXPECT_TRUE(std::isinf(two.effect.high));
}

TEST(Sequential, TheIntervalHoldsTheEffect) {
  std::vector<double> samples(12, std::log(1.09));
  std::fill_n(samples.begin(), 6, std::log(1.11));
  const Judgement judgement = judge_launches(samples, {});
  EXPECT_EQ(judgement.verdict, Verdict::worse);
  EXPECT_NEAR(judgement.effect.estimate, 0.1, 1e-3);
  EXPECT_LT(judgement.effect.low, 0.095);
  EXPECT_GT(judgement.effect.high, 0.105);
}

TEST(Sequential, DriftAndSpikesDoNotMoveALaunch) {
  const std::vector<double> base = {1, 2, 3, 400, 5, 6};
  const std::vector<double> head = {1.1, 200, 3.3, 4.4, 5.5, 6.6};
  EXPECT_NEAR(paired_log_ratio(base, head), std::log(1.1), 1e-12);
}

Verdict on_windows(const char* name, const std::vector<double>& base, const std::vector<double>& head) {
  const Metric& metric = metric_named(name);
  const auto measured = [&](const std::vector<double>& windows) {
    return Measurement{metric, std::reduce(windows.begin(), windows.end()) / windows.size(), windows};
  };
  return judge_deterministic(measured(base), measured(head), {.floor = metric.floor}).verdict;
}

TEST(Deterministic, ReorderingASumIsNoAlarm) {
  EXPECT_EQ(on_windows("kl", {1e-9, 2e-9, 1e-9, 3e-9}, {4e-9, 9e-9, 5e-9, 9e-9}), Verdict::same);
  EXPECT_EQ(on_windows("kl", {0.1, 0.2, 0.3}, {0.102, 0.203, 0.306}), Verdict::same);
}

TEST(Deterministic, ASharedRiseIsWorseAndOneOddWindowIsNot) {
  const std::vector<double> base = {0.1, 0.3, 0.2, 0.5, 0.1, 0.2};
  const std::vector<double> risen = {0.11, 0.335, 0.22, 0.56, 0.111, 0.22};
  EXPECT_EQ(on_windows("kl", base, risen), Verdict::worse);
  EXPECT_EQ(on_windows("top1", base, risen), Verdict::better);
  EXPECT_EQ(on_windows("kl", base, {0.1, 0.3, 0.2, 0.7, 0.1, 0.2}), Verdict::inconclusive);
}

TEST(Deterministic, AGrossFaultNeedsOnlyTwoWindows) {
  EXPECT_EQ(on_windows("kl", {0.01, 0.01}, {0.05, 3}), Verdict::worse);
}

TEST(Deterministic, NotANumberIsWorseInEitherDirection) {
  EXPECT_EQ(on_windows("kl", {0.1, 0.1}, {0.1, std::nan("")}), Verdict::worse);
  EXPECT_EQ(on_windows("top1", {0.9, 0.9}, {0.9, std::nan("")}), Verdict::worse);
}

TEST(Deterministic, OneValueIsJudgedByTheFloor) {
  EXPECT_EQ(on_windows("file_bytes", {1000}, {1001}), Verdict::same);
  EXPECT_EQ(on_windows("file_bytes", {1000}, {1010}), Verdict::worse);
  EXPECT_EQ(on_windows("file_bytes", {1000}, {900}), Verdict::better);
  EXPECT_EQ(on_windows("file_bytes", {0}, {0}), Verdict::same);
}

}  // namespace
}  // namespace assay
