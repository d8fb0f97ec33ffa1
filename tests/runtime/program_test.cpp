// Floats, layouts, recipes and the program file.
#include "assay/runtime/program/program.h"

#include <cmath>

#include "random_matrix.h"
#include "scratch.h"

namespace assay {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(DType, EveryHalfSurvivesARoundTripAndTiesGoToEven) {
  for (const DType type : {DType::fp16, DType::bf16}) {
    float previous = 0;
    for (std::uint16_t half = 1; std::isfinite(previous); ++half) {
      float value = 0;
      widen(type, reinterpret_cast<const std::byte*>(&half), {&value, 1});
      ASSERT_GT(value, previous);
      ASSERT_EQ(round_to(type, -value), -value);
      if (std::isfinite(value)) {
        ASSERT_EQ(round_to(type, previous + (value - previous) / 2), half % 2 == 0 ? value : previous);
      }
      previous = value;
    }
    EXPECT_TRUE(std::isnan(round_to(type, NAN)));
  }
  EXPECT_EQ(round_to(DType::fp16, 65519), 65504);
  EXPECT_EQ(round_to(DType::fp16, 65520), INFINITY);
  EXPECT_EQ(round_to(DType::fp16, 0x1p-24F), 0x1p-24F);
}

TEST(Layout, EveryWidthReadsBackInBothLayouts) {
  for (const Layout layout : {Layout::rows, Layout::panels}) {
    for (int bits = 0; bits <= 8; ++bits) {
      for (const auto& [columns, group] : {std::pair{3, 0}, {96, 64}, {288, 256}, {77, 32}}) {
        const Scheme scheme{.bits = bits,
                            .group = bits > 0 ? group : 0,
                            .symmetric = bits % 2 == 0,
                            .float_type = static_cast<DType>(bits % 3)};
        const RandomMatrix matrix(19, columns, scheme, layout);
        std::vector<float> values(matrix.values.size());
        for (int row = 0; row < 19; ++row) {
          read_row(matrix.tensor, matrix.bytes.data(), row,
                   std::span(values).subspan(row * columns, columns));
        }
        ASSERT_EQ(values, matrix.values) << describe(scheme) << ", " << columns << " columns";
      }
    }
  }
}

TEST(Layout, RowsOfNibblesStartLowAndArePaddedWithZero) {
  RandomMatrix matrix(2, 3, {.bits = 4}, Layout::rows);
  matrix.codes.codes = {1, 2, 3, 4, 5, 6};
  matrix.pack();
  const auto* bytes = matrix.bytes.as<std::uint8_t>();
  EXPECT_THAT(std::vector(bytes, bytes + 4), ElementsAre(0x21, 0x03, 0x54, 0x06));
}

TEST(Recipe, SettingsThatMeanNothingAreLeftOut) {
  EXPECT_EQ(Recipe::parse({{"qmode", "int8"}, {"group_size", "64"}}).settings(),
            Recipe::parse({{"qmode", "int8"}}).settings());
  const Recipe recipe = Recipe::parse({{"qmode", "torchao:fpa3w"},
                                       {"group_size", "0"},
                                       {"embedding", "torchao:4,32"},
                                       {"kv", "kv8"},
                                       {"shapes", "static"},
                                       {"dtype", "bf16"},
                                       {"algorithm", "hqq"}});
  EXPECT_EQ(Recipe::parse(recipe.settings()), recipe);
  EXPECT_EQ(recipe.linear_scheme(), (Scheme{.bits = 3, .symmetric = false, .float_type = DType::bf16}));
}

TEST(Recipe, ABadValueIsNamed) {
  for (const auto& setting : Settings{{"qmode", "torchao:fpa8w"},
                                      {"group_size", "48"},
                                      {"embedding", "9"},
                                      {"kv", "on"},
                                      {"dtype", "fp8"},
                                      {"max_context", "-1"}}) {
    EXPECT_THAT(refusal([&] { Recipe::parse({setting}); }), HasSubstr("'" + setting.second + "'"));
  }
  EXPECT_THAT(refusal([] { Recipe::parse({{"colour", "red"}}); }), HasSubstr("colour"));
}

TEST(Recipe, AnOptionIsKeptOnlyWhereItIsHeededAndIsNotTheDefault) {
  const auto kept = [](const std::string& backend, const std::string& soc) {
    return Recipe::parse({{"backend", backend}, {"soc_model", soc}}).settings().contains("soc_model");
  };
  EXPECT_TRUE(kept("qnn", "SM8750"));
  EXPECT_FALSE(kept("qnn", "SM8650"));
  EXPECT_FALSE(kept("native", "SM8750"));
  EXPECT_EQ(Recipe{}.option("soc_model"), "SM8650");
  EXPECT_THAT(refusal([&] { kept("qnn", "SM1"); }), AllOf(HasSubstr("'SM1'"), HasSubstr("SM8650")));
}

TEST(Recipe, TheModesOfAnNpuAreKvModes) {
  const Recipe prefill = Recipe::parse({{"kv", "prefill"}, {"shapes", "dynamic"}});
  EXPECT_EQ(prefill.kv, KvMode::off);
  EXPECT_FALSE(prefill.dynamic_shapes);
  const Recipe hybrid = Recipe::parse({{"kv", "hybrid"}});
  EXPECT_EQ(hybrid.kv, KvMode::cache);
  EXPECT_TRUE(Recipe::parse(hybrid.settings()).hybrid);
}

class ProgramFile : public ::testing::Test {
 protected:
  static std::string bytes_of(Manifest manifest) {
    const std::string head = serialize_head(manifest, "tokens");
    return head + std::string(manifest.graph.weight_bytes(), '\0');
  }

  std::string refusal_of(const std::string& bytes) const {
    return refusal([&] { const Program program(scratch_.write("p.assay", bytes)); });
  }

  Scratch scratch_;
  Manifest manifest_{
      .recipe = {.max_context = 8, .max_seq_len = 8},
      .graph = {.tensors = {{"table", 10, 4, {.bits = 4}}},
                .nodes = {{Op::embedding, "embed", 4, {}, {0}}, {Op::linear, "head", 10, {0}, {0}}},
                .blocks = {{"all", 0, 2}}},
      .bos = 0,
      .eos = {2, 9},
      .metadata = "{}",
      .provenance = {{"from", "here"}}};
};

TEST_F(ProgramFile, KeepsItsManifestAndTokenizer) {
  const Program program(scratch_.write("p.assay", bytes_of(manifest_)));
  EXPECT_EQ(bytes_of(program.manifest()), bytes_of(manifest_));
  EXPECT_EQ(program.manifest().bos, 0);
  EXPECT_EQ(program.graph().tensors[0].scheme.bits, 4);
  EXPECT_EQ(program.tokenizer(), "tokens");
}

TEST_F(ProgramFile, AnAttachmentCanStandInForATensor) {
  manifest_.graph.tensors[0].stored = false;
  manifest_.attachments = {{"compiled", 5}};
  const Program program(scratch_.write("p.assay", serialize_head(manifest_, "") + "bytes"));
  EXPECT_EQ(program.attachment("compiled"), "bytes");
  EXPECT_THAT(refusal([&] { program.attachment("other"); }), HasSubstr("'other'"));
  EXPECT_THAT(refusal([&] { program.data(program.graph().tensors[0]); }), HasSubstr("'table'"));
}

TEST_F(ProgramFile, KeepsAGridAndRefusesAnImpossibleOne) {
  Graph& graph = manifest_.graph;
  graph.nodes.push_back(
      {.op = Op::quantize, .name = "rounded", .width = 10, .inputs = {1}, .grid = {8, 0.5F, 7}});
  graph.blocks[0].end = 3;
  EXPECT_EQ(Program(scratch_.write("p.assay", bytes_of(manifest_))).graph().nodes[2].grid,
            (Grid{8, 0.5F, 7}));
  for (const Grid& grid : {Grid{}, Grid{9, 1, 0}, Grid{8, 0, 0}, Grid{8, NAN, 0}, Grid{8, 1, 256}}) {
    graph.nodes[2].grid = grid;
    EXPECT_THAT(refusal_of(bytes_of(manifest_)), HasSubstr("'rounded'"));
  }
}

TEST_F(ProgramFile, DamageIsNamed) {
  const std::string whole = bytes_of(manifest_);
  EXPECT_THAT(refusal_of(whole.substr(0, whole.size() - 1)),
              AllOf(HasSubstr("p.assay"), HasSubstr(std::to_string(whole.size())),
                    HasSubstr(std::to_string(whole.size() - 1))));
  EXPECT_THAT(refusal_of(""), HasSubstr("not a program"));
  EXPECT_THAT(refusal_of("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
              HasSubstr("git lfs pull"));
  std::string newer = whole;
  newer[8] = 9;
  EXPECT_THAT(refusal_of(newer), HasSubstr("version 9"));
  for (std::size_t i = 0; i < 400; ++i) {
    std::string damaged = whole;
    damaged[i] ^= 0x40;
    ASSERT_THAT(refusal_of(damaged), HasSubstr("p.assay")) << "byte " << i;
  }
}

TEST_F(ProgramFile, AnInconsistentGraphIsRefused) {
  const auto refusal_after = [&](auto change) {
    Manifest manifest = manifest_;
    change(manifest.graph);
    return refusal_of(bytes_of(manifest));
  };
  EXPECT_THAT(refusal_after([](Graph& graph) { graph.nodes[1].inputs = {1}; }), HasSubstr("'head'"));
  EXPECT_THAT(refusal_after([](Graph& graph) { graph.nodes[1].tensors = {3}; }), HasSubstr("'head'"));
  EXPECT_THAT(refusal_after([](Graph& graph) { graph.tensors[0].columns = 5; }), HasSubstr("'embed'"));
  EXPECT_THAT(refusal_after([](Graph& graph) { graph.tensors[0].scheme.group = 5; }), HasSubstr("'table'"));
  EXPECT_THAT(refusal_after([](Graph& graph) { graph.blocks[0].end = 1; }), HasSubstr("incomplete"));
}

}  // namespace
}  // namespace assay
