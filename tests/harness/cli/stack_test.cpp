#include <cmath>
#include <thread>

#include "assay/harness/cli/stack/benchmark.h"
#include "assay/harness/cli/stack/evaluation.h"
#include "scripted_session.h"

namespace assay {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;
using testing::SizeIs;

TEST(Benchmark, PutsASlowFirstCallInTheWarmUp) {
  ScriptedSession model(16);
  int calls = 0;
  model.on_call = [&](int, int) {
    if (calls++ == 0) std::this_thread::sleep_for(50ms);
  };
  const BenchTimes times = run_benchmark(model.session, {.prompt = 4, .generate = 0, .repeats = 3}, {});
  EXPECT_GE(times.warmup_seconds, 0.05);
  EXPECT_EQ(calls, 1 + 3);
  EXPECT_THAT(times.prefill.rates, SizeIs(3));
  EXPECT_THAT(times.decode.rates, IsEmpty());
}

TEST(Benchmark, StartsEachPassAtTheDepthAndProfilesApart) {
  ScriptedSession model(16);
  std::vector<std::pair<int, int>> calls;
  model.on_call = [&](int position, int tokens) { calls.emplace_back(position, tokens); };
  const BenchTimes times = run_benchmark(
      model.session, {.prompt = 4, .generate = 2, .depth = 7, .repeats = 1, .profile = true}, {});
  const std::vector<std::pair<int, int>> expected{{0, 7}, {7, 4}, {7, 1}, {7, 4}, {7, 4},
                                                  {7, 1}, {8, 1}, {7, 1}, {8, 1}};
  EXPECT_EQ(calls, expected);
  EXPECT_THAT(times.prefill.profile, ElementsAre(Pair("count", 1)));
  EXPECT_THAT(times.decode.profile, ElementsAre(Pair("count", 2)));
}

TEST(Evaluation, CutsDisjointWindows) {
  const std::vector<Token> tokens{1, 2, 3, 4, 5, 6, 7};
  EXPECT_THAT(cut_windows(tokens, {}, 3, 9), ElementsAre(ElementsAre(1, 2, 3), ElementsAre(4, 5, 6)));
  EXPECT_THAT(cut_windows(tokens, 0, 3, 2), ElementsAre(ElementsAre(0, 1, 2), ElementsAre(0, 3, 4)));
  EXPECT_THAT(cut_windows(tokens, {}, 512, 9), ElementsAre(tokens));
}

TEST(Evaluation, ScoresSecondHalvesAndGivesAnInterval) {
  constexpr int length = 300;
  TextWindow foreseen(length);
  for (int at = length / 2; at < length; ++at) foreseen[at] = at % ScriptedSession::vocabulary;
  const TextWindow unforeseen(length);
  const double surprise = std::log(std::exp(ScriptedSession::margin) + ScriptedSession::vocabulary - 1);

  ScriptedSession model(length);
  const TextScores one = score_windows(model.session, {{foreseen}}, nullptr, {});
  EXPECT_EQ(one.scored_tokens, 149);
  EXPECT_NEAR(std::log(one.perplexity.mean), surprise - ScriptedSession::margin, 1e-5);
  EXPECT_EQ(one.perplexity.interval, std::nullopt);

  const TextScores two = score_windows(model.session, {{foreseen, unforeseen}}, nullptr, {});
  const double half = ScriptedSession::margin / 2;
  constexpr double t_for_two_samples = 12.7062;
  EXPECT_NEAR(std::log(two.perplexity.mean), surprise - half, 1e-5);
  EXPECT_NEAR(std::log(two.perplexity.interval->second), surprise - half + t_for_two_samples * half, 1e-3);
}

}  // namespace
}  // namespace assay
