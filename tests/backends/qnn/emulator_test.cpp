// Whole programs on Qualcomm's emulator, against our CPU simulation of the same recipe.
#include "assay/runtime/generation/softmax.h"
#include "backends/qnn/static_programs.h"

namespace assay::qnn {
namespace {

using testing::HasSubstr;

/// In nats. docs/qnn.md states these.
double agreement_of(const std::string& qmode) { return qmode == "8a8w" ? 0.03 : 0.001; }

double mean_kl(std::span<const float> expected, std::span<const float> actual, std::size_t rows) {
  const std::size_t width = expected.size() / rows;
  double total = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    total += kl_divergence(expected.subspan(row * width, width), actual.subspan(row * width, width));
  }
  return total / static_cast<double>(rows);
}

Settings in_mode(const std::string& mode, Settings settings = {}) {
  settings.merge(Settings{{"kv", mode}, {"prefill_ar_len", "8"}, {"weight_sharing", "off"}});
  return settings;
}

class Emulator : public StaticPrograms {
 protected:
  /// In hybrid mode, 15 tokens at a time are two blocks, one of them padded, and a 16th is a decode step.
  static std::vector<float> logits_of(const std::filesystem::path& path, std::span<const Token> tokens,
                                      std::size_t chunk = 15) {
    Session session = open_session(path, 1);
    return all_logits(session, tokens, chunk);
  }
};

class EveryRecipe : public Emulator,
                    public testing::WithParamInterface<std::tuple<std::string, std::string>> {};

TEST_P(EveryRecipe, AgreesWithTheSimulationHoweverItIsSharded) {
  const auto& [qmode, mode] = GetParam();
  // Each token of mode kv is a call, and each call of mode prefill is the whole context.
  const std::vector<Token> tokens = bundled_tokens("evaluation.txt", mode == "kv"       ? 3
                                                                     : mode == "hybrid" ? 16
                                                                                        : 15);
  const auto on_npu = [&, qmode = qmode, mode = mode](const char* shards) {
    return logits_of(program(in_mode(mode, {{"qmode", qmode}, {"num_sharding", shards}})), tokens);
  };
  const std::vector<float> whole = on_npu("1");
  const double kl = mean_kl(logits_of(simulation({{"qmode", qmode}}), tokens), whole, tokens.size());
  RecordProperty("kl", testing::PrintToString(kl));
  EXPECT_LT(kl, agreement_of(qmode));
  EXPECT_TRUE(on_npu("2") == whole);
  EXPECT_TRUE(on_npu("4") == whole);
}

INSTANTIATE_TEST_SUITE_P(Qnn, EveryRecipe,
                         testing::Combine(testing::Values("16a8w", "16a4w", "16a4w_block", "8a8w"),
                                          testing::Values("kv", "prefill", "hybrid")),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" + std::get<1>(test.param);
                         });

TEST_F(Emulator, OtherModelFamiliesAndPrecisionsAgreeToo) {
  ModelConfig biased = tiny_config();
  biased.layers = 1;
  ModelConfig one_group = biased;
  ModelConfig no_groups = biased;
  biased.qkv_bias = biased.output_bias = biased.ffn_bias = true;
  one_group.kv_heads = 1;
  one_group.qk_norm = true;
  no_groups.kv_heads = no_groups.heads;
  no_groups.width = no_groups.ffn_width = 96;
  const std::vector<Token> tokens = random_tokens(16);
  for (const auto& [config, recipe] : std::vector<std::pair<ModelConfig, Settings>>{
           {biased, {{"qmode", "16a8w"}}},
           {one_group, {{"qmode", "16a4w"}}},
           {no_groups, {{"qmode", "16a4w_block"}, {"precision", "down_proj=8;up_proj=4,row"}}}}) {
    use_random_model(config);
    EXPECT_LT(relative_error(logits_of(program(in_mode("hybrid", recipe)), tokens),
                             logits_of(simulation(recipe), tokens)),
              0.01)
        << recipe.at("qmode");
  }
}

TEST_F(Emulator, NeitherPaddingNorAStaleCacheReachesAResult) {
  use_random_model(tiny_config());
  const std::vector<Token> tokens = random_tokens(8);
  Session session = open_session(program(in_mode("hybrid")), 1);
  const std::vector<float> padded = all_logits(session, std::span(tokens).first(5));
  const std::vector<float> step = all_logits(session, std::span(tokens).subspan(5, 1));
  session.rewind();
  session.feed(random_tokens(24, 7));
  session.rewind();
  EXPECT_TRUE(
      std::ranges::equal(std::span<const float>(all_logits(session, tokens)).first(padded.size()), padded));
  session.rewind(5);
  EXPECT_TRUE(all_logits(session, std::span(tokens).subspan(5, 1)) == step);
}

TEST_F(Emulator, TheCacheFillsToItsLastSlot) {
  use_random_model(tiny_config());
  const std::vector<Token> tokens = random_tokens(11);
  const Settings recipe{{"max_context", "11"}};
  Session session = open_session(program(in_mode("hybrid", recipe)), 1);
  const std::vector<float> expected = logits_of(simulation(recipe), tokens);
  for (const std::size_t chunk : {9, 10}) {
    session.rewind();
    EXPECT_LT(relative_error(all_logits(session, tokens, chunk), expected), 0.01);
    EXPECT_THAT(refusal([&] { session.feed(std::span(tokens).first(1)); }), HasSubstr("context of 11"));
  }
}

TEST_F(Emulator, TheEngineNamesTheEmulatorAndTimesEachShard) {
  use_random_model(tiny_config());
  Session session = open_session(program({{"num_sharding", "3"}}), 1);
  Profile profile;
  std::vector<std::string> tapped;
  session.engine().profile(&profile);
  session.engine().tap([&](int node, Rows) { tapped.push_back(session.program().graph().nodes[node].name); });
  session.feed(random_tokens(1));
  const EngineReport report = session.engine().report();
  EXPECT_THAT(report.emulator, HasSubstr("HTP emulator"));
  EXPECT_EQ(report.metrics.size(), 4);
  EXPECT_DOUBLE_EQ(report.metrics.at("shard_3_ms"), 1000 * profile.at("shard 3"));
  EXPECT_THAT(tapped, testing::ElementsAre(HasSubstr("embed"), HasSubstr("0.output"), HasSubstr("1.output"),
                                           HasSubstr("lm_head")));
}

}  // namespace
}  // namespace assay::qnn
