// What is particular to the GPU back end. programs_test.cpp runs every recipe on it.
#include "assay/backends/vulkan/vulkan.h"

#include <algorithm>
#include <map>

#include "assay/backends/vulkan/plan/schedule.h"
#include "assay/runtime/generation/timing.h"
#include "gpu.h"
#include "tiny_model.h"

namespace assay {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;
using vulkan::Limits;

constexpr double exact = 1e-5;

Settings for_gpu(Settings settings = {}) {
  settings.insert({{"backend", "vulkan"}, {"qmode", "torchao:fpa4w"}});
  return settings;
}

template <Limits limits>
Session session_within(const std::filesystem::path& path) {
  Backend backend = vulkan_backend;
  backend.load = [](const Program& program, int) { return vulkan::load_on_gpu(program, limits); };
  return {std::make_shared<Program>(path), backend, 1};
}

Session on_portable(const std::filesystem::path& path) {
  return {std::make_shared<Program>(path), find_backend("portable"), 1};
}

/// Of tokens fed as a prompt that fills tiles, then a few at once, then one.
double error_of(Session session, const std::filesystem::path& path, int length = 40) {
  const std::vector<Token> tokens = random_tokens(length);
  std::vector<float> logits = all_logits(session, std::span(tokens).first(length - 4));
  std::ranges::copy(all_logits(session, std::span(tokens).last(4), 3), std::back_inserter(logits));
  Session reference = on_portable(path);
  return relative_error(logits, all_logits(reference, tokens));
}

vulkan::Schedule schedule_of(const Program& program, const vulkan::Pass& pass, const Limits& limits = {}) {
  const vulkan::PlacedGraph placed(program.graph(), program, limits);
  return make_schedule(placed, {program.graph(), pass.reach, pass.reach, limits.binding_bytes}, pass);
}

TEST(VulkanPlan, AStepTakesFiveDispatchesALayer) {
  TinyModel model;
  const Program program(model.program(for_gpu()));
  EXPECT_EQ(schedule_of(program, {1, 1, 256}).dispatches.size(), 5 * tiny_config().layers + 2);
}

TEST(VulkanPlan, AMatrixThatExceedsABindingIsSplit) {
  TinyModel model;
  const Program program(model.program(for_gpu()));
  const vulkan::PlacedGraph placed(program.graph(), program, {.binding_bytes = 8192});
  EXPECT_GT(placed.layout.stack_of(0).slabs.size(), 1);
  EXPECT_THAT(placed.layout.pages().sizes(), Each(::testing::Le(8192)));
}

TEST(VulkanPlan, ExportRefusesWhatTheShadersCannotRun) {
  ModelConfig config = tiny_config();
  config.head_dim = 6;
  EXPECT_THAT(refusal([&] { TinyModel(config).program(for_gpu()); }), HasSubstr("no multiple of 4"));
  for (const char* qmode : {"8da4w", "8da4nl", "16a8w"}) {
    EXPECT_THAT(vulkan_backend.unsupported(Recipe::parse({{"qmode", qmode}})).value_or(""),
                HasSubstr("choose"));
  }
}

TEST(VulkanPlan, ItsProgramsRunOnTheCpuToo) {
  TinyModel model;
  const auto path = model.program(for_gpu());
  EXPECT_LT(error_of(Session(std::make_shared<Program>(path), find_backend("portable"), 1), path), exact);
}

class Vulkan : public ::testing::Test {
 protected:
  void SetUp() override { require_gpu(); }
};

TEST_F(Vulkan, BothSetsOfWorkgroupShapesAgreeWithTheCpu) {
  TinyModel model({.vocabulary = 211,
                   .width = 1056,
                   .layers = 1,
                   .heads = 6,
                   .kv_heads = 2,
                   .head_dim = 64,
                   .ffn_width = 96});
  const auto path = model.program(for_gpu());
  EXPECT_LT(error_of(session_within<Limits{}>(path), path), exact);
  if (vulkan::gpu_limits().wide || !open_session(path).engine().report().emulator.empty()) {
    EXPECT_LT(error_of(session_within<Limits{.wide = true}>(path), path), exact);
  }
}

TEST_F(Vulkan, Fp16AgreesWithTheCpuAtEveryWidth) {
  ModelConfig config = tiny_config();
  config.qkv_bias = true;
  TinyModel model(config);
  // Only matrix units give each width a path of its own.
  for (int bits = vulkan::gpu_limits().matrix_units ? 1 : 7; bits <= 7; ++bits) {
    const auto path =
        model.program(for_gpu({{"qmode", "torchao:fpa" + std::to_string(bits) + "w"}, {"dtype", "fp16"}}));
    EXPECT_LT(error_of(open_session(path), path, 150), 3e-3) << bits;
  }
}

TEST_F(Vulkan, ShapesThatCannotBeFusedAgreeWithTheCpu) {
  ModelConfig config{.vocabulary = 211,
                     .width = 70,
                     .layers = 2,
                     .heads = 3,
                     .kv_heads = 1,
                     .head_dim = 12,
                     .ffn_width = 45};
  config.qkv_bias = config.output_bias = config.ffn_bias = true;
  TinyModel model(config);
  const auto path = model.program(for_gpu());
  EXPECT_LT(error_of(open_session(path), path), exact);
}

TEST_F(Vulkan, EveryWidthOfEmbeddingAgreesWithTheCpu) {
  TinyModel model;
  for (const char* embedding : {"2,32", "3,0", "7,64", "8,32"}) {
    const auto path = model.program(for_gpu({{"embedding", embedding}}));
    EXPECT_LT(error_of(open_session(path), path), exact) << embedding;
  }
}

TEST_F(Vulkan, SplitWeightsAndCachesAgreeWithTheCpu) {
  ModelConfig config = tiny_config();
  config.vocabulary = 1000;
  config.tied = config.ffn_bias = true;
  TinyModel model(config);
  // Each context makes one head's cache fill most of a binding.
  for (const auto& [kv, context, tolerance] : {std::tuple{"kv", "300", exact}, {"kv8static", "600", 2e-2}}) {
    const auto path = model.program(for_gpu({{"kv", kv}, {"max_context", context}}));
    EXPECT_LT(error_of(session_within<Limits{.binding_bytes = 24000}>(path), path, 270), tolerance) << kv;
  }
  EXPECT_THAT(refusal([&] { session_within<Limits{.binding_bytes = 24000}>(model.program(for_gpu())); }),
              AllOf(HasSubstr("too long"), HasSubstr("--max_context_length 375")));
}

TEST_F(Vulkan, ALongContextAgreesWithTheCpu) {
  ModelConfig config = tiny_config();
  config.layers = 1;
  TinyModel model(config);
  const auto path = model.program(for_gpu());
  Session session = open_session(path);
  Session reference = on_portable(path);
  // The cache doubles twice, and then a step's attention is split.
  for (const int count : {250, 10, 4000, 1, 3, 20}) {
    const std::vector<Token> tokens = random_tokens(count, count);
    EXPECT_LT(relative_error(session.feed(tokens).all(), reference.feed(tokens).all()), exact) << count;
  }
}

TEST_F(Vulkan, TheLongestRowsOfAnyLlamaStayWithinASoftwareDriversLoopLimit) {
  TinyModel model({.vocabulary = 211,
                   .width = 16,
                   .layers = 1,
                   .heads = 8,
                   .kv_heads = 2,
                   .head_dim = 8,
                   .ffn_width = 53248});
  const auto path = model.program(for_gpu());
  EXPECT_LT(error_of(open_session(path), path, 13), 1e-4);
}

TEST_F(Vulkan, ATapSeesWhatItSeesOnTheCpu) {
  TinyModel model;
  const auto path = model.program(for_gpu());
  const auto tapped = [](Session session) {
    std::map<int, std::vector<float>> values;
    session.engine().tap(
        [&](int node, Rows rows) { std::ranges::copy(rows.all(), std::back_inserter(values[node])); });
    session.feed(random_tokens(12));
    session.feed(random_tokens(1));
    return values;
  };
  auto actual = tapped(open_session(path));
  const auto expected = tapped(on_portable(path));
  ASSERT_EQ(actual.size(), Program(path).graph().nodes.size());
  for (const auto& [node, values] : expected) EXPECT_LT(relative_error(actual[node], values), exact) << node;
}

TEST_F(Vulkan, TimestampsFillAProfile) {
  TinyModel model;
  Session session = model.session(for_gpu());
  EXPECT_THAT(
      profile_of(session, [&] { session.feed(random_tokens(1)); }),
      UnorderedElementsAre(Pair("embedding", Gt(0)), Pair("linear", Gt(0)), Pair("attention", Gt(0))));
}

TEST_F(Vulkan, DeviceMemoryFollowsPackedWeightsAndTheCacheInUse) {
  ModelConfig config = tiny_config();
  config.width = 256;
  config.ffn_width = 1024;
  TinyModel model(config);
  Session session = model.session(for_gpu({{"max_context", "100000"}}));
  session.feed(random_tokens(1));
  const auto weights = static_cast<double>(session.program().graph().weight_bytes());
  // While the weights are uploaded, so small a model is also in the staging buffer.
  EXPECT_NEAR(session.engine().report().metrics.at("device_peak_bytes") / weights, 2, 0.2);
}

TEST_F(Vulkan, RunningOutOfDeviceMemoryIsBadAlloc) {
  TinyModel model;
  const auto path = model.program(for_gpu());
  EXPECT_THROW(session_within<Limits{.memory_bytes = 1 << 16}>(path), std::bad_alloc);

  Session session = session_within<Limits{.memory_bytes = 1 << 20}>(path);
  EXPECT_THROW(session.feed(random_tokens(8000)), std::bad_alloc);
  session.rewind();
  EXPECT_LT(error_of(std::move(session), path), exact);
}

}  // namespace
}  // namespace assay
