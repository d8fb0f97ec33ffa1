#include "assay/runtime/generation/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "assay/runtime/generation/softmax.h"
#include "scratch.h"

namespace assay {
namespace {

using testing::HasSubstr;

constexpr float infinity = std::numeric_limits<float>::infinity();

std::vector<float> random_logits(int count, unsigned seed, float spread = 3) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> logits(count);
  for (float& logit : logits) logit = normal(random);
  return logits;
}

/// The plain way: sort, cut, normalize.
std::vector<double> distribution(const std::vector<float>& logits, const Sampling& sampling) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater<>(), [&](int id) { return logits[id]; });
  if (sampling.top_k > 0) order.resize(std::min<std::size_t>(sampling.top_k, order.size()));
  double total = 0;
  for (const int id : order) total += std::exp(logits[id] / sampling.temperature);

  std::vector<double> shares(logits.size());
  double kept = 0;
  for (const int id : order) {
    if (kept < sampling.top_p * total) kept += shares[id] = std::exp(logits[id] / sampling.temperature);
  }
  for (double& share : shares) share /= kept;
  return shares;
}

TEST(Softmax, MatchesDoublePrecision) {
  for (const int count : {1, 7, 256, 50'001}) {
    const std::vector<float> p = random_logits(count, 1, 10);
    const std::vector<float> q = random_logits(count, 2);
    const std::vector<double> p_shares = distribution(p, {.temperature = 1, .top_p = 2});
    const std::vector<double> q_shares = distribution(q, {.temperature = 1, .top_p = 2});
    double divergence = 0;
    for (int id = 0; id < count; ++id) divergence += p_shares[id] * std::log(p_shares[id] / q_shares[id]);

    EXPECT_NEAR(p[0] - log_normalizer(p), std::log(p_shares[0]), 2e-6);
    EXPECT_NEAR(kl_divergence(p, q), divergence, 1e-6 + 1e-6 * divergence);
    EXPECT_EQ(kl_divergence(p, p), 0);
    EXPECT_EQ(most_likely(p), std::ranges::max_element(p) - p.begin());
  }
}

TEST(Softmax, KeepsNanAndSkipsMaskedTokens) {
  std::vector<float> logits(1000, -infinity);
  logits[300] = logits[700] = 2;
  EXPECT_EQ(most_likely(logits), 300);
  EXPECT_NEAR(log_normalizer(logits), 2 + std::log(2.0), 1e-6);
  EXPECT_NEAR(kl_divergence(logits, std::vector<float>(1000)), std::log(500.0), 1e-6);
  logits[999] = std::nanf("");
  EXPECT_TRUE(std::isnan(log_normalizer(logits)));
  EXPECT_TRUE(std::isnan(kl_divergence(std::vector<float>(1000), logits)));
}

TEST(Sampler, DrawsFromTheStatedDistribution) {
  constexpr int draws = 20'000;
  const std::vector<float> logits = random_logits(301, 3, 2);
  for (const Sampling& sampling : std::vector<Sampling>{
           {1, 0, 1}, {0.8, 0, 0.9}, {2, 0, 0.3}, {1, 5, 1}, {1.5, 40, 0.7}, {1, 999, 1e-9}}) {
    Sampler sampler(sampling);
    std::vector<int> counts(logits.size());
    for (int draw = 0; draw < draws; ++draw) ++counts[sampler.sample(logits)];

    const std::vector<double> shares = distribution(logits, sampling);
    for (std::size_t id = 0; id < logits.size(); ++id) {
      const double expected = draws * shares[id];
      EXPECT_NEAR(counts[id], expected, expected == 0 ? 0 : 2 + 5 * std::sqrt(expected))
          << "top_p " << sampling.top_p;
    }
  }
}

TEST(Sampler, RepeatsItselfForASeed) {
  const auto draws = [logits = random_logits(1000, 4, 1)](std::uint64_t seed) {
    Sampler sampler({.seed = seed});
    std::vector<Token> tokens(20);
    for (Token& token : tokens) token = sampler.sample(logits);
    return tokens;
  };
  EXPECT_EQ(draws(1), draws(1));
  EXPECT_NE(draws(1), draws(2));
}

TEST(Sampler, IsGreedyAtTheLowestTemperatures) {
  for (const double temperature : {0.0, 1e-300, 1e-10}) {
    EXPECT_EQ(Sampler({.temperature = temperature}).sample({{1, 3e30F, -infinity, 2}}), 1);
  }
}

TEST(Sampler, NeverDrawsAMaskedToken) {
  for (const double temperature : {1.0, 1e300}) {
    EXPECT_EQ(Sampler({.temperature = temperature}).sample({{-infinity, 0, -infinity}}), 1);
  }
}

TEST(Sampler, RefusesBadSettingsAndLogits) {
  EXPECT_THAT(refusal([] { Sampler({.temperature = -1}); }), HasSubstr("temperature"));
  EXPECT_THAT(refusal([] { Sampler({.top_k = -1}); }), HasSubstr("top_k"));
  EXPECT_THAT(refusal([] { Sampler({.top_p = 0}); }), HasSubstr("top_p"));
  for (const float bad : {std::nanf(""), infinity}) {
    EXPECT_THROW(Sampler({.temperature = 0}).sample({{1, bad}}), std::runtime_error);
    EXPECT_THROW(Sampler({}).sample({{1, bad}}), std::runtime_error);
  }
}

}  // namespace
}  // namespace assay
