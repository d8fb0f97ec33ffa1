#include "assay/backends/qnn/sharding.h"

#include "assay/backends/qnn/shard_times.h"
#include "tiny_model.h"

namespace assay::qnn {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Le;
using testing::Pair;

const ModelConfig small{.vocabulary = 49152,
                        .width = 576,
                        .layers = 30,
                        .heads = 9,
                        .kv_heads = 3,
                        .head_dim = 64,
                        .ffn_width = 1536};
const ModelConfig large{.vocabulary = 49152,
                        .width = 2048,
                        .layers = 24,
                        .heads = 32,
                        .kv_heads = 32,
                        .head_dim = 64,
                        .ffn_width = 8192};
const ModelConfig huge{.vocabulary = 128256,
                       .width = 4096,
                       .layers = 32,
                       .heads = 32,
                       .kv_heads = 8,
                       .head_dim = 128,
                       .ffn_width = 14336};

std::vector<Shard> shards_of(const ModelConfig& config, Settings settings = {}) {
  settings.merge(Settings{{"backend", "qnn"}, {"qmode", "16a8w"}, {"kv", "hybrid"}});
  const Manifest manifest = plan_export(config, Recipe::parse(settings));
  return plan_shards(manifest.graph, manifest.recipe);
}

double slowest(const std::vector<Shard>& shards) {
  return std::ranges::max(shards, {}, &Shard::expected_ms).expected_ms;
}

TEST(Sharding, RunsAreBalancedByCost) {
  const std::array<double, 6> costs{1, 1, 1, 1, 1, 4};
  EXPECT_THAT(balanced_ends(costs, 1), ElementsAre(6));
  EXPECT_THAT(balanced_ends(costs, 2), ElementsAre(5, 6));
  EXPECT_THAT(balanced_ends(costs, 6), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(balanced_ends(std::array<double, 5>{5, 1, 2, 2, 5}, 3), ElementsAre(1, 4, 5));
}

TEST(Sharding, TheHeadCountsAsTheLayersThatItOutweighs) {
  const std::vector<Shard> shards = shards_of(small, {{"num_sharding", "2"}});
  EXPECT_THAT(shards, ElementsAre(Field(&Shard::blocks, "layer 0 to layer 18"),
                                  Field(&Shard::blocks, "layer 19 to head")));
  EXPECT_EQ(shards[0].end, shards[1].begin);
}

TEST(Sharding, AutoIsTheFewestThatFitTheWindow) {
  EXPECT_EQ(shards_of(small).size(), 1);
  const std::vector<Shard> shards = shards_of(large);
  EXPECT_THAT(shards, Each(Field(&Shard::expected_ms, Le(polling_window_ms))));
  EXPECT_GT(slowest(shards_of(large, {{"num_sharding", std::to_string(shards.size() - 1)}})),
            polling_window_ms);
  EXPECT_LT(shards_of(large, {{"qmode", "16a4w_block"}}).size(), shards.size());
  EXPECT_LT(shards_of(large, {{"soc_model", "SM8750"}}).size(), shards.size());
}

TEST(Sharding, AHeadPastTheWindowGetsAShardOfItsOwn) {
  const std::vector<Shard> shards = shards_of(huge);
  EXPECT_EQ(shards.back().blocks, "head");
  EXPECT_GT(shards.back().expected_ms, polling_window_ms);
  EXPECT_EQ(slowest(shards), shards.back().expected_ms);
}

TEST(Sharding, MeasuredTimesOverruleTheModel) {
  EXPECT_EQ(shards_of(small, {{"shard_times", "1:25"}}).size(), 3);
  EXPECT_EQ(shards_of(small, {{"shard_times", "1:25,3:10.5"}}).size(), 4);
  EXPECT_EQ(shards_of(large, {{"shard_times", "4:4.5"}}).size(), 2);
  EXPECT_EQ(slowest(shards_of(small, {{"shard_times", "1:9.5"}})), 9.5);
}

TEST(Sharding, WhatCannotBeCutIsRefusedBeforeAnyWork) {
  for (const char* count : {"0", "32", "two", ""}) {
    EXPECT_THAT(refusal([&] { shards_of(small, {{"num_sharding", count}}); }),
                AllOf(HasSubstr("num_sharding"), HasSubstr("31")));
  }
  for (const char* times : {"12", "1:0", "1:-3", "0:5", "40:5", "1:5ms", "1=5", "1:nan"}) {
    EXPECT_THAT(refusal([&] { shards_of(small, {{"shard_times", times}}); }), HasSubstr("SHARDS:MS"))
        << times;
  }
  EXPECT_THAT(refusal([] { shards_of(small, {{"prefill_ar_len", "1"}}); }), HasSubstr("prefill_ar_len"));
  EXPECT_THAT(refusal([] { shards_of(huge, {{"num_sharding", "1"}}); }), HasSubstr("4 GB"));
}

TEST(Sharding, ShardsPastTheWindowAreCountedOnRealHardwareAlone) {
  const std::array times{4.0, 12.5, 10.0};
  EXPECT_THAT(shard_metrics(times, false),
              ElementsAre(Pair("late_shards", 1), Pair("shard_1_ms", 4), Pair("shard_2_ms", 12.5),
                          Pair("shard_3_ms", 10), Pair("slowest_shard_ms", 12.5)));
  EXPECT_THAT(shard_metrics(times, true), testing::Not(Contains(testing::Key("late_shards"))));
}

}  // namespace
}  // namespace assay::qnn
