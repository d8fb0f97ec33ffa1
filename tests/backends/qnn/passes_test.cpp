#include "assay/backends/qnn/passes.h"

#include "assay/backends/qnn/grids.h"
#include "backends/qnn/static_programs.h"

namespace assay::qnn {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr Grid narrow{8, 0.5F, 128};
constexpr Grid wide{16, 0.01F, 30000};

std::vector<Kind> kinds(const NpuGraph& graph) {
  std::vector<Kind> result(graph.steps.size());
  std::ranges::transform(graph.steps, result.begin(), &Step::kind);
  return result;
}

TEST(Grids, AWidenedGridHoldsEveryNarrowValueExactly) {
  const Grid grid{8, 0.37F, 41};
  for (int code = 0; code < 256; ++code) {
    const std::array value{grid.scale * static_cast<float>(code - grid.zero_point)};
    std::uint16_t wide_code = 0;
    encode(widened(grid), value, reinterpret_cast<std::byte*>(&wide_code));
    EXPECT_EQ(wide_code, 256 * code);
  }
}

TEST(Grids, ACoveringGridHoldsZeroAndBothBounds) {
  for (const auto& [low, high] : {std::pair{-1.0F, 1.0F}, {0.5F, 3.0F}, {-700.0F, -2.0F}, {0.0F, 0.0F}}) {
    const Grid grid = covering(low, high);
    const std::array values{0.0F, low, high};
    std::array<std::uint16_t, 3> codes{};
    std::array<float, 3> rounded{};
    encode(grid, values, reinterpret_cast<std::byte*>(codes.data()));
    decode(grid, reinterpret_cast<const std::byte*>(codes.data()), rounded);
    EXPECT_EQ(rounded[0], 0);
    EXPECT_THAT(rounded, testing::Pointwise(testing::FloatNear(0.51F * grid.scale), values));
  }
}

TEST(Passes, ConsumersWithEqualGridsShareAConversion) {
  Grid shifted = narrow;
  ++shifted.zero_point;
  NpuGraph graph{{{Kind::input, {}, {4}, wide},
                  {Kind::convert, {0}, {4}, narrow},
                  {Kind::convert, {0}, {4}, shifted},
                  {Kind::convert, {0}, {4}, narrow},
                  {Kind::add, {1, 2}, {4}, narrow},
                  {Kind::add, {3, 4}, {4}, narrow},
                  {Kind::sigmoid, {0}, {4}, wide}},
                 {{"sum", 5}, {"unconverted", 6}}};
  share_conversions(graph);
  EXPECT_EQ(count(graph, Kind::convert), 2);
  EXPECT_THAT(graph.steps[3].inputs, ElementsAre(1, 2));
  EXPECT_THAT(graph.steps[graph.outputs[0].step].inputs, ElementsAre(1, 3));
  EXPECT_THAT(graph.steps[graph.outputs[1].step].inputs, ElementsAre(0));
}

TEST(Passes, IntegerEdgesKeepTheConversionsBetweenThem) {
  NpuGraph graph{{{Kind::input, {}, {4}},
                  {Kind::convert, {0}, {4}, wide},
                  {Kind::convert, {1}, {4}, narrow},
                  {Kind::convert, {2}, {4}}},
                 {{"result", 3}}};
  use_integer_edges(graph);
  ASSERT_THAT(kinds(graph), ElementsAre(Kind::input, Kind::convert));
  EXPECT_EQ(graph.steps[0].grid, wide);
  EXPECT_EQ(graph.steps[graph.outputs[0].step].grid, narrow);
}

TEST(Passes, OnlyATransposeThatMovesDataIsKept) {
  const auto folded = [](std::int64_t rows) {
    NpuGraph graph{{{Kind::input, {}, {rows, 6}, wide},
                    {Kind::reshape, {0}, {rows, 2, 3}, wide},
                    {Kind::transpose, {1}, {2, rows, 3}, wide, {1, 0, 2}},
                    {Kind::reshape, {2}, {rows, 6}, wide},
                    {Kind::sigmoid, {3}, {rows, 6}, wide}},
                   {{"result", 4}}};
    fold_reshapes(graph);
    return kinds(graph);
  };
  EXPECT_THAT(folded(1), ElementsAre(Kind::input, Kind::sigmoid));
  EXPECT_THAT(folded(5),
              ElementsAre(Kind::input, Kind::reshape, Kind::transpose, Kind::reshape, Kind::sigmoid));
}

TEST_F(StaticPrograms, BothAttentionProductsReadACacheThatIsNeverRequantized) {
  for (const char* qmode : {"16a8w", "8a8w"}) {
    NpuGraph graph = translate_whole(Program(simulation({{"qmode", qmode}})), {"decode", 1, 24});
    annotate_kv(graph);
    use_integer_edges(graph);
    EXPECT_EQ(count(graph, Kind::matmul), 8);
    for (const Step& step : graph.steps) {
      if (step.kind != Kind::matmul) continue;
      const Step& cache = graph.steps[step.inputs[1]];
      ASSERT_EQ(cache.kind, Kind::append);
      EXPECT_EQ(graph.steps[step.inputs[0]].grid.bits, 16);
      EXPECT_EQ(cache.grid, (Grid{8, cache.grid.scale, 128}));
      const Step& past = graph.steps[cache.inputs[0]];
      EXPECT_EQ(past.kind, Kind::input);
      EXPECT_THAT((std::array{past.grid, graph.steps[cache.inputs[1]].grid}), Each(cache.grid));
      EXPECT_EQ(std::ranges::count(graph.outputs, cache.inputs[1], &Output::step), 1);
    }
  }
}

// docs/qnn.md quotes these counts.
TEST_F(StaticPrograms, EachPassSavesWhatTheManualSays) {
  const auto counts = [&](const char* qmode, auto measure) {
    NpuGraph graph = translate_whole(Program(simulation({{"qmode", qmode}})), {"decode", 1, 24});
    std::vector<int> result{measure(graph)};
    for (const Pass& pass : passes) {
      pass.run(graph);
      result.push_back(measure(graph));
    }
    return result;
  };
  const auto conversions = [](const NpuGraph& graph) { return count(graph, Kind::convert); };
  const auto moves = [](const NpuGraph& graph) {
    return count(graph, Kind::reshape) + count(graph, Kind::transpose);
  };
  EXPECT_THAT(counts("16a8w", conversions), ElementsAre(45, 29, 29, 8, 8));
  EXPECT_THAT(counts("8a8w", conversions), ElementsAre(97, 81, 65, 44, 44));
  EXPECT_THAT(counts("16a8w", moves), ElementsAre(40, 40, 40, 40, 24));
}

}  // namespace
}  // namespace assay::qnn
