// Precision by pattern, and size targets.
#include <algorithm>
#include <set>

#include "assay/exporters/budget/allocation.h"
#include "assay/exporters/budget/sensitivity.h"
#include "assay/exporters/budget/target.h"
#include "assay/exporters/float_model.h"
#include "assay/runtime/generation/softmax.h"
#include "assay/runtime/program/qmode.h"
#include "tiny_model.h"

namespace assay {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Graph planned(Settings settings, bool tied = false) {
  ModelConfig config = tiny_config();
  config.layers = 12;
  config.tied = tied;
  settings.merge(Settings{{"backend", "native"}, {"qmode", "8da4nl"}});
  return plan_export(config, Recipe::parse(settings)).graph;
}

int index_of(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find_if(
      graph.tensors, [&](const Tensor& tensor) { return tensor.name.ends_with(name + ".weight"); });
  return static_cast<int>(found - graph.tensors.begin());
}

const Scheme& scheme_of(const Graph& graph, const std::string& name) {
  return graph.tensors.at(index_of(graph, name)).scheme;
}

TEST(Precision, PatternsTakeWholePartsOfANameAndTheLastWins) {
  const Graph graph = planned(
      {{"precision",
        "layers.1=8,row; layers.[2-3].mlp = 3,64;*_proj.weight=4,128;layers.1=6;layers.2.*.up_proj=float;"}});
  EXPECT_EQ(describe(scheme_of(graph, "layers.1.mlp.up_proj")), "6-bit g32, fp16 scales, int8 activations");
  EXPECT_EQ(describe(scheme_of(graph, "layers.10.mlp.up_proj")),
            "4-bit levels g128, fp16 scales, int8 activations");
  EXPECT_EQ(describe(scheme_of(graph, "layers.2.mlp.up_proj")), "fp32");
  EXPECT_EQ(scheme_of(graph, "lm_head"), scheme_of(planned({}), "lm_head"));
  EXPECT_EQ(scheme_of(graph, "layers.1.input_layernorm"), Scheme{});
}

TEST(Precision, EitherNameReachesATiedTable) {
  for (const char* rule : {"lm_head=5,64", "embed_tokens=5,64"}) {
    EXPECT_EQ(describe(planned({{"precision", rule}}, true).tensors[0].scheme),
              "5-bit g64, fp16 scales, int8 activations");
  }
  EXPECT_EQ(describe(planned({{"precision", "embed_tokens=5,0"}}).tensors[0].scheme),
            "5-bit per row, fp32 scales");
}

TEST(Precision, KeepsToTheRecipesKindAndTheBackEndsKernels) {
  const Graph wider = planned({{"qmode", "16a4w_block"}, {"precision", "down_proj=8"}});
  EXPECT_EQ(scheme_of(wider, "down_proj"), (Scheme{.bits = 8}));
  EXPECT_EQ(scheme_of(planned({{"qmode", "16a8w"}, {"precision", "up_proj=4,32"}}), "up_proj").scale_steps,
            16);
  EXPECT_FALSE(scheme_of(planned({{"qmode", "4w"}, {"precision", "up_proj=3"}}), "up_proj").symmetric);
  EXPECT_THAT(refusal([] { planned({{"qmode", "8a8w"}, {"precision", "up_proj=5"}}); }),
              AllOf(HasSubstr("layers.0.mlp.up_proj"), HasSubstr("4 by row, 8 by row")));
  if (cannot_run({.backend = "xnnpack"})) return;
  const Settings xnnpack{{"backend", "xnnpack"}, {"qmode", "8da4w"}};
  const auto with = [&](const char* rule) {
    Settings settings = xnnpack;
    settings["precision"] = rule;
    return planned(settings);
  };
  EXPECT_EQ(describe(scheme_of(with("down_proj=8"), "down_proj")),
            "8-bit per row, fp32 scales, int8 activations");
  EXPECT_THAT(refusal([&] { with("down_proj=6"); }), HasSubstr("4, 8 by row"));
}

TEST(Precision, ARuleThatDoesNothingIsRefused) {
  for (const char* rule : {"down=8", "layers.12=8", ".*down_proj=8", "input_layernorm=8", "=8"}) {
    EXPECT_THAT(refusal([&] { planned({{"precision", rule}}); }),
                AllOf(HasSubstr(rule), HasSubstr("matches no")));
  }
  for (const char* rule : {"down_proj", "down_proj=", "down_proj=9", "down_proj=0", "down_proj=4x"}) {
    EXPECT_THAT(refusal([&] { planned({{"precision", rule}}); }), HasSubstr(rule));
  }
  EXPECT_THAT(refusal([&] { planned({{"precision", "down_proj=4,48"}}); }), HasSubstr("48"));
}

TEST(Precision, EveryListedQmodeParses) {
  for (const std::string& name : qmode_names()) EXPECT_NO_THROW(parse_qmode(name, 32)) << name;
}

TEST(SizeTarget, TakesUnitsAndRefusesWhatIsNoSize) {
  const auto bytes = [](const char* text) {
    return size_target({.options = {{"target_size", text}}}, {})->bytes;
  };
  EXPECT_EQ(bytes("91.5MB"), 91'500'000);
  EXPECT_EQ(bytes("2 GiB"), 1ULL << 31);
  EXPECT_EQ(bytes("5000"), 5000);
  for (const char* text : {"90M", "-1MB", "MB", "nan", "inf", "0", "1,5GB", "1e30"}) {
    EXPECT_THAT(refusal([&] { planned({{"target_size", text}}); }), HasSubstr(text));
  }
  for (const char* text : {"4.5b", "0", "33", "4,5"}) {
    EXPECT_THAT(refusal([&] { planned({{"target_bits", text}}); }), HasSubstr(text));
  }
  EXPECT_THAT(refusal([] { planned({{"target_size", "1MB"}, {"qmode", "none"}}); }),
              HasSubstr("needs a qmode"));
  EXPECT_THAT(refusal([] { planned({{"target_bits", "4"}, {"target_size", "1MB"}}); }),
              HasSubstr("not both"));
}

TEST(Allocation, BuysWhatHelpsMostForEachByteAndNeverOverspends) {
  const std::vector<std::vector<Offer>> offers{
      {{20, 1}, {10, 4}, {30, 0.25}}, {{10, 40}, {20, 10}, {30, 2.5}}, {{10, 1}, {11, 2}}};
  EXPECT_THAT(allocate(offers, 0), ElementsAre(1, 0, 0));
  EXPECT_THAT(allocate(offers, 49), ElementsAre(1, 1, 0));
  EXPECT_THAT(allocate(offers, 50), ElementsAre(1, 2, 0));
  EXPECT_THAT(allocate(offers, 60), ElementsAre(0, 2, 0));
  EXPECT_THAT(allocate(offers, 1000), ElementsAre(2, 2, 0));
}

double kl_of(const TinyModel& model, const std::filesystem::path& program, const std::vector<Token>& text) {
  Session session = open_session(program, 1);
  const Rows logits = session.feed(text, static_cast<int>(text.size()));
  double total = 0;
  FloatModel(model.checkpoint())
      .run(std::span(&text, 1), {.threads = 1, .logits = [&](int, int position, Rows exact) {
                                   for (int i = 0; i < exact.count; ++i)
                                     total += kl_divergence(exact[i], logits[position + i]);
                                 }});
  return total / static_cast<double>(text.size());
}

TEST(Sensitivity, IsNearWhatRoundingEachMatrixAloneCosts) {
  TinyModel model;
  const std::vector<std::vector<Token>> text{random_tokens(128)};
  const Graph graph = plan_export(tiny_config(), {}).graph;
  ThreadPool pool(1);
  const auto found = measure_sensitivity(model.checkpoint(), graph, text, pool, {});
  EXPECT_EQ(found.size(), 2 * 7 + 2);
  for (const std::string name : {"embed_tokens", "layers.0.self_attn.v_proj", "layers.0.mlp.down_proj",
                                 "layers.1.self_attn.q_proj", "lm_head"}) {
    const double alone =
        kl_of(model, model.program({{"qmode", "4w"}, {"precision", "*=float;" + name + "=4,64"}}), text[0]);
    EXPECT_NEAR(std::log2(found.at(index_of(graph, name)).kl / alone), 0, 1) << name;
  }
}

TEST(Sensitivity, AVocabularyInSlicesGivesTheWholeOnesDivergence) {
  ModelConfig config = tiny_config();
  config.vocabulary = 2500;
  config.layers = 1;
  TinyModel model(config);
  const std::vector<std::vector<Token>> text{random_tokens(16)};
  const Graph graph = plan_export(config, {}).graph;
  ThreadPool pool(1);
  const double kl = measure_sensitivity(model.checkpoint(), graph, text, pool, {}).at(0).kl;
  const auto program = model.program({{"qmode", "4w"}, {"precision", "*=float;embed_tokens=4,64"}});
  EXPECT_NEAR(kl, kl_of(model, program, text[0]), 0.01 * kl);
}

TEST(Budget, IsSpentAlmostWhollyAndBeatsOneSchemeOfThatSize) {
  ModelConfig config = tiny_config();
  config.tied = true;
  TinyModel model(config);
  const auto even = model.program({{"backend", "native"}, {"qmode", "8da4nl"}});
  const std::uint64_t size = file_size(even);
  const auto spent =
      model.program({{"backend", "native"}, {"qmode", "8da4nl"}, {"target_size", std::to_string(size)}});
  EXPECT_LE(file_size(spent), size);
  EXPECT_GT(file_size(spent), 0.96 * static_cast<double>(size));
  const std::vector<Token> text = random_tokens(200, 5);
  EXPECT_LT(kl_of(model, spent, text), 0.8 * kl_of(model, even, text));
}

TEST(Budget, HoldsOnEveryKindOfRecipeAndLeavesWhatTheUserChose) {
  TinyModel model;
  const std::vector<Settings> recipes{{{"backend", "native"}, {"qmode", "8da4nl"}, {"algorithm", "gptq"}},
                                      {{"backend", "native"}, {"qmode", "16a4w_block"}},
                                      {{"backend", "xnnpack"}, {"qmode", "8da4w"}},
                                      {{"backend", "portable"}, {"qmode", "4w"}, {"algorithm", "rtn"}}};
  for (Settings settings : recipes) {
    if (cannot_run(Recipe::parse(settings))) continue;
    settings.merge(Settings{{"target_bits", "7"}, {"precision", "lm_head=8,row"}, {"embedding", "4,32"}});
    Session session = model.session(settings);
    const Graph& graph = session.program().graph();
    double weights = 0;
    std::set<int> widths;
    for (const Tensor& tensor : graph.tensors) {
      weights += static_cast<double>(tensor.elements());
      if (tensor.name.ends_with("_proj.weight")) widths.insert(tensor.scheme.bits);
    }
    EXPECT_NEAR(8 * static_cast<double>(graph.weight_bytes()) / weights, 6.85, 0.15) << settings["qmode"];
    EXPECT_GT(widths.size(), 1);
    EXPECT_EQ(scheme_of(graph, "lm_head").bits, 8);
    EXPECT_EQ(scheme_of(graph, "embed_tokens").bits, 4);
    EXPECT_TRUE(std::isfinite(session.feed(random_tokens(3))[0][0]));
  }
}

TEST(Budget, TooSmallATargetIsRefusedWithTheLeastThatFits) {
  TinyModel model;
  const std::string message = refusal([&] { model.program({{"qmode", "8da4w"}, {"target_size", "10kB"}}); });
  EXPECT_THAT(message, HasSubstr("10000 bytes"));
  const std::string least = message.substr(message.rfind(' ') + 1);
  EXPECT_NO_THROW(model.program({{"qmode", "8da4w"}, {"target_size", least}}));
}

}  // namespace
}  // namespace assay
