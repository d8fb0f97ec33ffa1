#include <nlohmann/json.hpp>

#include "assay/backends/cannot_run_here.h"
#include "assay/backends/qnn/htp.h"
#include "assay/backends/qnn/passes.h"
#include "assay/backends/qnn/qdq.h"
#include "assay/runtime/program/layout.h"
#include "backends/qnn/static_programs.h"

namespace assay::qnn {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

class Packaging : public StaticPrograms {
 protected:
  /// Compiles a program's decode graph, as `edit` leaves it.
  void compile_whole(const Program& program, Settings options, const std::function<void(NpuGraph&)>& edit) {
    NpuGraph graph = translate_whole(program, {"decode", 1, 24});
    for (const Pass& pass : passes) pass.run(graph);
    edit(graph);
    const WeightFile weights(program.graph(), program, 0, program.graph().blocks.back().end,
                             scratch_ / "weights");
    options.merge(htp_options(program.recipe()));
    compile(to_onnx(graph, weights), weights.path(), scratch_ / "whole.onnx", options, Sharing::none);
  }
};

double context_bytes(const fs::path& path) {
  const Program program(path);
  double bytes = 0;
  for (const Attachment& attachment : program.manifest().attachments)
    bytes += static_cast<double>(attachment.bytes);
  return bytes;
}

TEST_F(Packaging, HybridGraphsShareOneCopyOfTheWeights) {
  const fs::path shared = program({{"kv", "hybrid"}, {"num_sharding", "2"}});
  const double decode_alone = context_bytes(program({{"num_sharding", "2"}}));
  EXPECT_LT(context_bytes(shared), 1.2 * decode_alone);
  EXPECT_GT(context_bytes(program({{"kv", "hybrid"}, {"num_sharding", "2"}, {"weight_sharing", "off"}})),
            1.9 * decode_alone);
  EXPECT_THROW(open_session(shared), CannotRunHere);
  EXPECT_THAT(refusal([&] { open_session(shared); }), HasSubstr("--weight_sharing off"));

  const Program loaded(shared);
  EXPECT_EQ(std::ranges::count(loaded.graph().tensors, true, &Tensor::stored), 2)
      << "the embedding and RoPE's frequencies";
}

TEST_F(Packaging, ExportsAreQuietAndForTheChosenChip) {
  use_random_model(tiny_config());
  testing::internal::CaptureStdout();
  for (const char* chip : {"SM8550", "SM8750", "SM8850"}) {
    const Program exported(program({{"soc_model", chip}}));
    EXPECT_NE(exported.attachment("shard_1_decode_qnn.bin").find(chip), std::string::npos) << chip;
  }
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
  EXPECT_TRUE(fs::is_empty(scratch_ / "cache/scratch"));
  EXPECT_STREQ(std::getenv("ORT_DISABLE_TELEMETRY"), "1");
}

TEST_F(Packaging, TheCompilerGetsIntegersAloneAndAddsNoConversion) {
  for (const char* qmode : {"16a4w_block", "8a8w"}) {
    const Scratch dumps;
    int conversions = 0;
    compile_whole(Program(simulation({{"qmode", qmode}})),
                  {{"dump_json_qnn_graph", "1"}, {"json_qnn_graph_dir", dumps.path()}},
                  [&](const NpuGraph& graph) { conversions = count(graph, Kind::convert); });
    fs::remove(scratch_ / "whole.onnx");
    std::map<std::string, int> operations;
    for (const fs::directory_entry& file : fs::directory_iterator(dumps.path())) {
      const auto dump = nlohmann::json::parse(read_file(file));
      for (const auto& node : dump.value("/graph/nodes"_json_pointer, nlohmann::json::object()))
        ++operations[node.at("type")];
    }
    EXPECT_EQ(operations["Convert"], conversions) << qmode;
    EXPECT_EQ(operations["Quantize"] + operations["Dequantize"] + operations["Cast"], 0) << qmode;
  }
}

TEST_F(Packaging, AnOperationThatTheNpuRefusesIsNamed) {
  use_random_model(tiny_config());
  const auto narrow_the_logits = [](NpuGraph& graph) { graph.steps.back().grid = {8, 1, 128}; };
  EXPECT_THAT(refusal([&] { compile_whole(Program(simulation({})), {}, narrow_the_logits); }),
              AllOf(HasSubstr("refuses"), HasSubstr("lm_head")));
}

TEST_F(Packaging, TheNpusMatricesHoldTheProgramsWeightsExactly) {
  const Program program(simulation({{"qmode", "16a4w_block"}}));
  const Graph& graph = program.graph();
  const WeightFile file(graph, program, 0, graph.blocks[1].end, scratch_ / "weights");
  const int index = std::ranges::find(graph.nodes, Op::linear, &Node::op)->tensors[0];
  const NpuMatrix& matrix = file.matrix(index);
  const std::string codes = read_file(file.path()).substr(matrix.offset);
  EXPECT_THAT(matrix.multipliers, testing::Each(AllOf(testing::Ge(1), testing::Le(16))));
  std::vector<float> expected(matrix.inputs);
  for (int output = 0; output < matrix.outputs; ++output) {
    read_row(graph.tensors[index], program.data(graph.tensors[index]), output, expected);
    for (int input = 0; input < matrix.inputs; ++input) {
      const int place = input * matrix.outputs + output;
      const int code = ((codes[place / 2] >> 4 * (place % 2) & 15) ^ 8) - 8;
      const int multiplier = matrix.multipliers[input / matrix.block * matrix.outputs + output];
      ASSERT_EQ(static_cast<float>(code * multiplier) * matrix.scales[output], expected[input]);
    }
  }
}

TEST_F(Packaging, RecipesThatTheNpuCannotRunAreRefusedWithTheFix) {
  EXPECT_THAT(refusal([&] { program({{"qmode", "8da4w"}}); }), HasSubstr("16a8w"));
  EXPECT_THAT(refusal([&] { program({{"kv", "kv8"}}); }), HasSubstr("always 8-bit"));
  EXPECT_THAT(refusal([&] { program({{"qmode", "16a4w_block"}, {"group_size", "128"}}); }),
              AllOf(HasSubstr("rows of 192"), HasSubstr("32, 64, row")));
}

TEST_F(Packaging, ADamagedContextBinaryIsNeverLoaded) {
  use_random_model(tiny_config());
  std::string bytes = read_file(program({}));
  bytes[bytes.size() - 5000] ^= 1;
  EXPECT_THAT(refusal([&] { open_session(scratch_.write("damaged", bytes)); }), HasSubstr("damaged"));
}

}  // namespace
}  // namespace assay::qnn
