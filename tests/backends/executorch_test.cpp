// What needs no ExecuTorch. tests/exporters/test_executorch.py runs the files in its runtime.
#include "assay/backends/executorch/envelope.h"
#include "assay/backends/executorch/method.h"
#include "assay/runtime/platform/file.h"
#include "tiny_model.h"

namespace assay {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;

ModelConfig tied_config() {
  ModelConfig config = tiny_config();
  config.width = 96;
  config.ffn_width = 192;
  config.tied = config.qkv_bias = config.qk_norm = true;
  return config;
}

Settings as_pte(Settings settings = {}) {
  settings.merge(Settings{{"backend", "xnnpack"}, {"container", "pte"}});
  return settings;
}

std::string refusal_of(const Settings& settings, const ModelConfig& config = tied_config()) {
  return refusal([&] { plan_export(config, Recipe::parse(as_pte(settings))); });
}

TEST(Pte, RunsHereAsTheSameRecipeDoesInOurOwnFormat) {
  if (const auto reason = find_backend("xnnpack").unsupported({})) GTEST_SKIP() << *reason;
  TinyModel model(tied_config());
  const std::vector<Token> tokens = random_tokens(12);
  for (Settings settings : std::vector<Settings>{{},
                                                 {{"qmode", "int8"}, {"kv", "kv8"}},
                                                 {{"qmode", "8da4w"}},
                                                 {{"qmode", "8da4w"}, {"embedding", "4,32"}},
                                                 {{"qmode", "torchao:8da8w"}, {"group_size", "row"}}}) {
    SCOPED_TRACE(::testing::PrintToString(settings));
    settings["backend"] = "xnnpack";
    Session plain = model.session(settings);
    Session wrapped = model.session(as_pte(settings));
    EXPECT_EQ(all_logits(wrapped, tokens), all_logits(plain, tokens));
  }
}

TEST(Pte, StoresEveryWeightOnceAndTheSameWayEachTime) {
  ModelConfig config = tied_config();
  config.vocabulary = 8000;
  TinyModel model(config);
  const auto path = model.program(as_pte({{"qmode", "8da4w"}}));
  const Program program(path);
  const std::string bytes = read_file(path);
  EXPECT_EQ(bytes.substr(4, 4), "ET12");
  EXPECT_LT(bytes.size(), program.graph().weight_bytes() + program.graph().tensors[0].bytes() / 10);
  EXPECT_TRUE(bytes == read_file(model.program(as_pte({{"qmode", "8da4w"}}))));
}

TEST(Pte, RefusesARecipeWithTheNearestThatRuns) {
  struct Case {
    Settings given;
    std::string flags;
    Settings nearest;
  };
  const Settings eight_bits{{"qmode", "torchao:8da8w"}, {"group_size", "row"}};
  const std::vector<Case> cases{
      {{{"qmode", "4w"}}, "-qmode 8da4w -G 32", {{"qmode", "8da4w"}}},
      {{{"qmode", "8da4nl"}}, "-qmode 8da4w -G 32", {{"qmode", "8da4w"}}},
      {{{"qmode", "16a4w"}}, "-qmode 8da4w -G row", {{"qmode", "8da4w"}, {"group_size", "row"}}},
      {{{"qmode", "torchao:8da6w"}}, "-qmode torchao:8da8w -G row", eight_bits},
      {{{"qmode", "torchao:fpa7w"}}, "-qmode int8", {{"qmode", "int8"}}},
      {{{"embedding", "3,0"}}, "-E 4,0", {{"embedding", "4,0"}}},
      {{{"qmode", "8da4w"}, {"embedding", "8,32"}}, "-E 8,0", {{"qmode", "8da4w"}, {"embedding", "8,0"}}},
      {{{"embedding", "2,0"}}, "-E 8,0", {{"embedding", "8,0"}}},
      {{{"dtype", "bf16"}}, "-d fp32", {}},
      {{{"kv", "kv8static"}}, "--quantize_kv_cache", {{"kv", "kv8"}}},
      {{{"kv", "prefill"}}, "-kv --disable_dynamic_shape", {{"shapes", "static"}}}};
  for (const auto& [given, flags, nearest] : cases) {
    EXPECT_THAT(refusal_of(given), EndsWith("the nearest that ExecuTorch runs is " + flags));
    EXPECT_EQ(refusal_of(nearest), "(accepted)");
  }
}

TEST(Pte, RefusesWhatThisModelsSizesRuleOut) {
  EXPECT_THAT(refusal_of({{"qmode", "8da4w"}}, tiny_config()),
              AllOf(HasSubstr("q_proj"), HasSubstr("rows of 72"), EndsWith("-G row")));
  EXPECT_EQ(refusal_of({{"qmode", "8da4w"}, {"group_size", "row"}}, tiny_config()), "(accepted)");

  ModelConfig wide = tied_config();
  wide.kv_heads = 8;
  wide.head_dim = 128;
  EXPECT_THAT(refusal_of({{"max_context", "524288"}}, wide), EndsWith("--max_context_length 524287"));
}

TEST(Pte, NarrowsAGroupThatDoesNotDivideItsRowsAndSaysSo) {
  const TinyModel model(tied_config());
  const ExportOptions options{.recipe = Recipe::parse(as_pte({{"qmode", "8da4w"}, {"group_size", "64"}})),
                              .metadata = R"({"forward": 1})",
                              .threads = 1};
  const ExportResult result = export_program(model.checkpoint(), options, model.folder() / "model.pte");
  EXPECT_THAT(result.notes, ElementsAre("groups of 64 do not divide rows of 96, which get groups of 32",
                                        HasSubstr("'forward'")));
  for (const Node& node : result.manifest.graph.nodes) {
    if (node.op == Op::linear) {
      EXPECT_TRUE(result.manifest.graph.tensors[node.tensors[0]].scheme.quantized()) << node.name;
    }
  }
}

TEST(Pte, NamesTheCauseWhenItIsCutShortOrNotOurs) {
  TinyModel model;
  std::string bytes = read_file(model.program(as_pte()));
  const auto opening = [&](std::string_view contents) {
    return refusal([&] { return Program(model.folder().write("other.pte", contents)); });
  };
  EXPECT_THAT(opening(bytes.substr(0, bytes.size() - 1)),
              AllOf(HasSubstr("other.pte"), HasSubstr("expected " + std::to_string(bytes.size()))));
  for (const std::size_t size : {0, 7, 39, 40, 5000})
    EXPECT_THAT(opening(bytes.substr(0, size)), HasSubstr("other.pte"));
  bytes[bytes.find("ASSAYPRG")] = 'x';
  EXPECT_THAT(opening(bytes), HasSubstr("an ExecuTorch program that `assay export` did not write"));
}

TEST(Pte, PlacesWeightsBeyondFourGigabytes) {
  ModelConfig config = tiny_config();
  config.width = config.ffn_width = 1 << 14;
  const Manifest manifest = plan_export(config, Recipe::parse(as_pte()));
  const pte::Envelope envelope =
      pte::make_envelope(manifest, "", std::vector<std::string>(manifest.graph.tensors.size(), "hash"));

  // The weights are a hole, but for one value of the table.
  const Scratch folder;
  OutputFile file(folder / "large.pte");
  const float marker = 42;
  file.write(0, std::as_bytes(std::span(envelope.front)));
  file.write(envelope.front.size() + envelope.tensors[0].offset, std::as_bytes(std::span(&marker, 1)));
  file.write(envelope.file_bytes - envelope.back.size(), std::as_bytes(std::span(envelope.back)));
  const Program program(file.draft());
  const Tensor& table = program.graph().tensors[0];
  EXPECT_GT(table.offset, 1ULL << 32);
  EXPECT_EQ(*reinterpret_cast<const float*>(program.data(table)), marker);
}

TEST(Pte, ReusesATemporarysMemoryOnlyAfterItsLastUse) {
  pte::Method method{.longest_call = 100};
  const pte::Shape shape{pte::each_token, 4};
  const pte::Slot state = method.add(pte::TensorValue{.shape = shape, .home = pte::Home::state});
  const pte::Slot first = method.tensor_from("a", {state}, shape);
  const pte::Slot second = method.tensor_from("b", {first}, shape);
  const pte::Slot third = method.tensor_from("c", {second}, shape);
  method.plan_memory();

  const auto offset = [&](pte::Slot slot) { return method.tensor(slot).offset; };
  constexpr std::uint64_t bytes = sizeof(float) * 100 * 4;
  EXPECT_GT(offset(first), offset(state) + bytes);
  EXPECT_GT(offset(second), offset(first) + bytes);
  EXPECT_EQ(offset(third), offset(first));
  EXPECT_GT(method.arena_bytes, offset(second) + bytes);
}

}  // namespace
}  // namespace assay
