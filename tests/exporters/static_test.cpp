// Static activations: the transforms, the observers, and the quantize steps that a program gets.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "assay/backends/cpu/plan.h"
#include "assay/backends/native/native.h"
#include "assay/backends/portable/portable.h"
#include "assay/exporters/activations/quantize_steps.h"
#include "assay/exporters/float_model.h"
#include "assay/exporters/model/decoder.h"
#include "assay/exporters/transforms/transforms.h"
#include "tiny_model.h"

namespace assay {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

ModelConfig config_with_everything() {
  ModelConfig config = tiny_config();
  config.tied = config.qkv_bias = config.output_bias = config.ffn_bias = config.qk_norm = true;
  return config;
}

std::vector<float> float_logits(const Checkpoint& checkpoint, const std::vector<Token>& tokens) {
  std::vector<float> logits;
  const auto keep = [&](int, int, Rows rows) {
    logits.insert(logits.end(), rows.all().begin(), rows.all().end());
  };
  FloatModel(checkpoint).run({&tokens, 1}, {.threads = 1, .logits = keep});
  return logits;
}

Ranges ranges_of(const Checkpoint& checkpoint, const Settings& settings, int chunk = 256) {
  RangeObserver observer(checkpoint, Recipe::parse(settings));
  calibrate(checkpoint, random_tokens(200),
            {.sequence_length = 100,
             .chunk = chunk,
             .threads = 1,
             .watch = [&](int position, int node, Rows value) { observer.see(position, node, value); }});
  return observer.ranges(1);
}

const Node& node_named(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.nodes, name, &Node::name);
  if (found == graph.nodes.end()) throw std::out_of_range(name);
  return *found;
}

/// The bits of the grid that a linear reads, and of the one that follows it.
std::pair<int, int> bits_around(const Graph& graph, const std::string& linear) {
  return {graph.nodes[node_named(graph, linear).inputs[0]].grid.bits,
          node_named(graph, linear + ".quantized").grid.bits};
}

TEST(Rotation, KeepsLengthsAndSpreadsEveryChannel) {
  for (const int size : {1, 7, 64, 72, 576}) {
    std::vector<float> rows(static_cast<std::size_t>(size) * size);
    for (int i = 0; i < size; ++i) rows[i * size + i] = 1;
    std::vector<float> columns = rows;
    Rotation(size).rotate_rows(rows);
    Rotation(size).rotate_columns(columns);
    for (const int i : {0, size / 2, size - 1}) {
      const float* row = rows.data() + static_cast<std::ptrdiff_t>(i) * size;
      EXPECT_NEAR(std::inner_product(row, row + size, row, 0.0), 1, 1e-5) << size;
      EXPECT_NEAR(std::inner_product(row, row + size, rows.data(), 0.0), i == 0 ? 1 : 0, 1e-5) << size;
      EXPECT_EQ(row[size / 3], columns[size / 3 * size + i]) << size;
    }
    EXPECT_LE(std::ranges::max(rows), std::sqrt(2.001 / size));
  }
}

TEST(Transforms, ChangeTheWeightsAndNotTheLogits) {
  for (const ModelConfig& config : {tiny_config(), config_with_everything()}) {
    const TinyModel model(config);
    const Calibration calibration = calibrate(model.checkpoint(), random_tokens(64), {.threads = 1});
    const std::vector<Token> tokens = random_tokens(40, 2);
    const std::vector<float> expected = float_logits(model.checkpoint(), tokens);
    for (const char* transforms : {"smooth", "all"}) {
      const Recipe recipe = Recipe::parse({{"qmode", "8a8w"}, {"transforms", transforms}});
      const auto transformed = transform_for(recipe, model.checkpoint(), calibration);
      EXPECT_THAT(relative_error(float_logits(*transformed, tokens), expected),
                  AllOf(::testing::Gt(0), ::testing::Lt(1e-5)));
      EXPECT_EQ(transformed->config().tied, config.tied && !rotates_residual(recipe));
    }
  }
}

TEST(Histogram, ObserversDropRareOutliersOnlyWhereThatPays) {
  std::vector<float> values(200'000);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 2001) / 1000 - 1;
  Histogram even;
  even.add(values);
  EXPECT_EQ(even.least_error({-1, 1}, 255), (Range{-1, 1}));
  EXPECT_EQ(even.without_tails({-1, 1}, 1e-5), (Range{-1, 1}));

  Histogram spiky = even;
  spiky.add(std::array{10.0F});
  EXPECT_EQ(spiky.without_tails({-1, 10}, 1e-5), (Range{-1, 1.0625F}));
  // The least of 200,001 * ((high + 1) / 255)^2 / 12 + (10 - high)^2.
  EXPECT_NEAR(spiky.least_error({-1, 10}, 255).high, 7.76, 0.1);
}

TEST(Ranges, ChunksGiveWhatSteppingDoes) {
  const TinyModel model(config_with_everything());
  for (const char* observer : {"minmax", "percentile", "mse"}) {
    const Settings settings{{"qmode", "8a8w"}, {"observer", observer}};
    const Ranges ranges = ranges_of(model.checkpoint(), settings);
    EXPECT_EQ(ranges, ranges_of(model.checkpoint(), settings, 1));
    const bool clips =
        std::ranges::any_of(ranges, [](const auto& entry) { return entry.second.kept != entry.second.seen; });
    // Too few values are seen here for a percentile to leave one out.
    EXPECT_EQ(clips, settings.at("observer") == "mse");
  }
}

TEST(Ranges, KeysCoverPositionsThatCalibrationNeverReached) {
  TinyModel model;
  std::vector<Token> tokens(2000, 5);
  const Recipe recipe = Recipe::parse({{"qmode", "16a8w"}, {"observer", "minmax"}});
  RangeObserver observer(model.checkpoint(), recipe);
  calibrate(model.checkpoint(), std::span(tokens).first(32),
            {.sequence_length = 2, .threads = 1, .watch = [&](int position, int node, Rows value) {
               observer.see(position, node, value);
             }});
  const std::string keys = "model.layers.0.self_attn.k_rope";
  const Range range = observer.ranges(1).at(keys).seen;

  const FloatModel reference(model.checkpoint());
  float highest = 0;
  const auto tap = [&](int, int, int node, Rows value) {
    if (reference.graph().nodes[node].name == keys)
      highest = std::max(highest, std::ranges::max(value.all()));
  };
  reference.run({&tokens, 1}, {.threads = 1, .tap = tap});
  EXPECT_NEAR(highest / range.high, 1, 0.01);
}

TEST(Ranges, AValueThatIsUnobservedOrNotFiniteIsNamed) {
  const TinyModel model;
  const Recipe recipe{.qmode = "16a8w"};
  RangeObserver observer(model.checkpoint(), recipe);
  EXPECT_THAT(refusal([&] { observer.ranges(1); }), HasSubstr("'model.embed_tokens' was never observed"));
  std::vector<float> row(tiny_config().width, NAN);
  observer.see(0, 0, {row.data(), 1, tiny_config().width});
  EXPECT_THAT(refusal([&] { observer.ranges(1); }), HasSubstr("'model.embed_tokens' is not finite"));

  Ranges ranges = ranges_of(model.checkpoint(), recipe.settings());
  ranges.erase("model.layers.1.mlp.swiglu");
  Graph graph = build_decoder(tiny_config());
  EXPECT_THAT(refusal([&] { add_quantize_steps(graph, recipe, ranges); }), HasSubstr("layers.1.mlp.swiglu"));
}

TEST(QuantizeSteps, LeaveNothingInFloatsAndGiveAttentionItsGrids) {
  TinyModel model(config_with_everything());
  for (const char* qmode : {"8a8w", "16a4w_block"}) {
    const Program program(model.program({{"qmode", qmode}}));
    const Graph& graph = program.graph();
    EXPECT_EQ(graph.nodes.back().grid.bits, 16);
    for (const Node& node : graph.nodes) {
      if (node.op == Op::quantize) continue;
      std::vector<Grid> grids;
      grids.reserve(node.inputs.size());
      for (const int input : node.inputs) grids.push_back(graph.nodes[input].grid);
      EXPECT_THAT(grids, Each(::testing::Ne(Grid{}))) << node.name;
      if (node.op != Op::attention) continue;
      EXPECT_EQ(grids[0].bits, 16);
      EXPECT_EQ(node.grid.bits, 16);
      for (const Grid& grid : {grids[1], grids[2]}) EXPECT_EQ(grid, (Grid{8, grid.scale, 128}));
    }
    const int bits = program.recipe().static_bits();
    EXPECT_EQ(bits_around(graph, "model.layers.1.mlp.up_proj"), std::pair(bits, bits));
    EXPECT_EQ(bits_around(graph, "lm_head"), std::pair(16, 16));
  }
}

TEST(QuantizeSteps, ALinearWithHugeInputsKeepsSixteenBits) {
  const TinyModel model;
  const Recipe recipe{.qmode = "8a8w"};
  Ranges ranges = ranges_of(model.checkpoint(), recipe.settings());
  ranges.at("model.layers.1.mlp.swiglu").seen.high *= 1000;
  Graph graph = build_decoder(tiny_config());
  add_quantize_steps(graph, recipe, ranges);
  EXPECT_EQ(bits_around(graph, "model.layers.0.mlp.down_proj"), std::pair(8, 8));
  EXPECT_EQ(bits_around(graph, "model.layers.1.mlp.down_proj"), std::pair(16, 16));
}

TEST(QuantizeSteps, CoreMlGetsOnlyThoseOfEightBits) {
  const TinyModel model;
  const Recipe recipe{.backend = "coreml", .qmode = "8a8w"};
  Graph graph = build_decoder(tiny_config());
  add_quantize_steps(graph, recipe, ranges_of(model.checkpoint(), recipe.settings()));
  EXPECT_EQ(bits_around(graph, "model.layers.0.self_attn.o_proj"), std::pair(8, 8));
  for (const Node& node : graph.nodes)
    EXPECT_EQ(node.grid.bits, node.op == Op::quantize ? 8 : 0) << node.name;
}

TEST(QuantizeSteps, EqualConversionsRunOnceAndSiblingsTogether) {
  TinyModel model;
  const Program program(model.program({{"qmode", "8a8w"}}));
  const Graph& graph = program.graph();
  std::vector<std::string> shared;
  for (const NodeRange& step : make_plan(graph, {graph.blocks[1].begin, graph.blocks[1].end}).steps) {
    if (step.end - step.begin > 1)
      shared.push_back(fmt::format("{} {}", step.end - step.begin, name_of(graph.nodes[step.begin].op)));
  }
  EXPECT_THAT(shared, ElementsAre("3 quantize", "3 linear", "2 quantize", "2 linear"));
}

TEST(StaticPrograms, RoundTiesToEvenAndSaturateOnEveryCpuBackEnd) {
  ThreadPool pool(1);
  std::vector<float> x{-1e9F, -1.3F, -0.75F, -0.25F, 0,     0.25F,   0.75F,
                       1.25F, 1.3F,  126.2F, 126.3F, 1e30F, INFINITY};
  const int size = static_cast<int>(x.size());
  for (const auto& kernels :
       {portable_kernels(pool), native_kernels(pool), native_kernels(pool, Isa::baseline)}) {
    std::vector<float> y(size);
    kernels->quantize({8, 0.5F, 2}, {x.data(), 1, size}, {y.data(), 1, size});
    EXPECT_THAT(y, ElementsAre(-1, -1, -1, 0, 0, 0, 1, 1, 1.5, 126, 126.5, 126.5, 126.5));
  }
}

TEST(StaticPrograms, StayNearTheFloatModelAndDecodeAsTheyPrefill) {
  TinyModel model(config_with_everything());
  const std::vector<Token> tokens = random_tokens(24);
  const std::vector<float> expected = float_logits(model.checkpoint(), tokens);
  for (const auto& [qmode, tolerance] :
       {std::pair{"16a8w", 0.03}, {"8a8w", 0.13}, {"16a4w_block", 0.3}, {"16a4w", 0.35}, {"8a4w", 0.42}}) {
    for (const char* backend : {"native", "portable"}) {
      Session session = model.session({{"qmode", qmode}, {"backend", backend}});
      const std::vector<float> logits = all_logits(session, tokens);
      EXPECT_LT(relative_error(logits, expected), tolerance) << qmode << " on " << backend;
      session.rewind();
      EXPECT_EQ(all_logits(session, tokens, 1), logits) << qmode << " on " << backend;
    }
  }
}

TEST(StaticPrograms, ShareTheirGridsWhateverTheShapesAndPadding) {
  TinyModel model;
  const auto grids = [&](Settings settings) {
    settings["qmode"] = "8a8w";
    const Program program(model.program(settings));
    std::vector<Grid> all(program.graph().nodes.size());
    std::ranges::transform(program.graph().nodes, all.begin(), &Node::grid);
    return all;
  };
  const std::vector<Grid> usual = grids({});
  EXPECT_EQ(grids({{"kv", "prefill"}}), usual);
  EXPECT_EQ(grids({{"shapes", "static"}}), usual);
  EXPECT_EQ(grids({{"kv", "kv8static"}}), usual);
}

}  // namespace
}  // namespace assay
