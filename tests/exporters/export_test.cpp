// The model's graph, calibration, and what an export stores.
#include <algorithm>
#include <numbers>

#include "assay/exporters/float_model.h"
#include "assay/exporters/model/decoder.h"
#include "assay/exporters/special_tokens.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/program/layout.h"
#include "tiny_model.h"

namespace assay {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// A checkpoint with one tensor changed as it is read.
class Altered : public Checkpoint {
 public:
  Altered(const Checkpoint& original, std::string tensor, std::function<void(std::span<float>)> change)
      : original_(original), tensor_(std::move(tensor)), change_(std::move(change)) {}

  const ModelConfig& config() const override { return original_.config(); }
  std::vector<std::filesystem::path> files() const override { return {}; }
  std::optional<std::filesystem::path> tokenizer() const override { return {}; }
  void read(const std::string& tensor, int first_row, std::span<float> values) const override {
    original_.read(tensor, first_row, values);
    if (tensor == tensor_) change_(values);
  }

 private:
  const Checkpoint& original_;
  std::string tensor_;
  std::function<void(std::span<float>)> change_;
};

TEST(Rope, TheFactorSlowsOnlyTheLongWavelengths) {
  ModelConfig config{.head_dim = 64, .rope_theta = 500000};
  const std::vector<float> plain = rope_frequencies(config);
  EXPECT_FLOAT_EQ(plain[16], 1 / std::sqrt(500000.0F));
  for (const float factor : {8.0F, 32.0F}) {
    config.rope_scaling = RopeScaling{.factor = factor};
    const std::vector<float> scaled = rope_frequencies(config);
    for (std::size_t i = 0; i < plain.size(); ++i) {
      const float wavelength = 2 * std::numbers::pi_v<float> / plain[i];
      const float kept = std::clamp((8192 / wavelength - 1) / 3, 0.0F, 1.0F);
      EXPECT_NEAR(scaled[i] / plain[i], kept + (1 - kept) / factor, 1e-5) << i;
    }
  }
}

TEST(Rope, TheExportedProgramRotatesByThetaAtLatePositions) {
  ModelConfig config = tiny_config();
  config.layers = 1;
  config.rope_theta = 500000;
  TinyModel model(config);
  Session session = model.session({{"backend", "native"}});
  EXPECT_EQ(session.program().manifest().provenance.at("rope_theta"), "500000");
  session.feed(random_tokens(4096), 0);
  std::map<std::string, std::vector<float>> seen;
  session.engine().tap([&](int node, Rows value) {
    seen[session.program().graph().nodes[node].name].assign(value.data, value.data + value.width);
  });
  session.feed(random_tokens(1));
  const std::vector<float>& before = seen.at("model.layers.0.self_attn.k_proj");
  const double angle = 4096 * std::pow(500000.0, -2.0 * 3 / 8);
  EXPECT_NEAR(seen.at("model.layers.0.self_attn.k_rope")[3],
              before[3] * std::cos(angle) - before[7] * std::sin(angle), 1e-4);
}

TEST(Export, NoLinearStaysFloatWhenTheGroupDoesNotDivideIt) {
  for (const Backend& backend : backends()) {
    const Recipe recipe{.backend = std::string(backend.name), .qmode = "8da4w", .group_size = 256};
    if (backend.unsupported(recipe)) continue;
    const Graph graph = plan_export(tiny_config(), recipe).graph;
    for (const Node& node : graph.nodes) {
      EXPECT_TRUE(node.op != Op::linear || graph.tensors[node.tensors[0]].scheme.bits == 4) << node.name;
    }
  }
}

TEST(Export, ATiedTableIsStoredOnceInEightBitsUnlessAsked) {
  ModelConfig config = tiny_config();
  config.tied = true;
  const Graph graph = plan_export(config, {.qmode = "8da4w"}).graph;
  EXPECT_EQ(graph.nodes.front().tensors, graph.nodes.back().tensors);
  EXPECT_EQ(graph.tensors[0].scheme.bits, 8);
  EXPECT_EQ(plan_export(config, {.qmode = "8da4w", .embedding_bits = 3}).graph.tensors[0].scheme.bits, 3);
}

TEST(Export, TheDtypeChangesWeightsScalesAndTheCache) {
  for (const char* qmode : {"none", "int8", "torchao:fpa4w"}) {
    const Graph wide = plan_export(tiny_config(), {.qmode = qmode}).graph;
    const Graph half = plan_export(tiny_config(), {.qmode = qmode, .dtype = DType::bf16}).graph;
    EXPECT_LT(half.tensors.back().bytes(), wide.tensors.back().bytes());
    EXPECT_EQ(2 * half.cache_bytes_per_token(), wide.cache_bytes_per_token());
  }
}

TEST(Export, TheFileDoesNotDependOnTheThreadCount) {
  const TinyModel model;
  for (const int threads : {1, 3}) {
    export_program(model.checkpoint(),
                   {.recipe = {.backend = "native", .qmode = "8da4w"}, .threads = threads},
                   model.folder() / std::to_string(threads));
  }
  EXPECT_EQ(read_file(model.folder() / "1"), read_file(model.folder() / "3"));
}

TEST(Export, AFailureLeavesTheOldFileAndNoOther) {
  const TinyModel model;
  const Scratch out;
  const auto path = out.write("program", "old");
  const Altered broken(model.checkpoint(), "lm_head.weight", [](auto values) { values[0] = NAN; });
  EXPECT_THAT(refusal([&] { export_program(broken, {}, path); }), HasSubstr("lm_head.weight"));
  EXPECT_THAT(
      refusal([&] { export_program(model.checkpoint(), {.recipe = {.kv = KvMode::int8_static}}, path); }),
      HasSubstr("calibration"));
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(out.path()), {}), 1);
}

TEST(SpecialTokens, AreGatheredAndNeverInvented) {
  ModelConfig config = tiny_config();
  EXPECT_EQ(gather_special_tokens(config, nullptr, "").bos, std::nullopt);
  EXPECT_THAT(gather_special_tokens(config, nullptr, "").eos, IsEmpty());
  config.eos = {2};
  const SpecialTokens special =
      gather_special_tokens(config, nullptr, R"({"get_bos_id":5, "get_eos_id":9, "get_eos_ids":[7,9]})");
  EXPECT_EQ(special.bos, 5);
  EXPECT_THAT(special.eos, ElementsAre(9, 7, 2));
  for (const char* bad :
       {"{", "[1]", R"({"get_bos_id":211})", R"({"get_eos_ids":["2"]})", R"({"get_eos_id":-1})"}) {
    EXPECT_THAT(refusal([&] { gather_special_tokens(config, nullptr, bad); }), HasSubstr("metadata")) << bad;
  }
}

TEST(FloatModel, EqualsAnExportedFloatProgramInAFewPasses) {
  TinyModel model;
  const std::vector<std::vector<Token>> sequences{random_tokens(1024)};
  std::vector<float> logits;
  int passes = 0;
  FloatModel(model.checkpoint())
      .run(sequences,
           {.tap = [&](int, int, int node, Rows) { passes += node == 1 ? 1 : 0; },
            .logits = [&](int, int,
                          Rows rows) { logits.insert(logits.end(), rows.data, rows[rows.count].data()); }});
  Session session = model.session({{"backend", "native"}});
  EXPECT_EQ(logits, all_logits(session, sequences[0]));
  EXPECT_EQ(passes, 4);
}

TEST(Calibration, ChunksGiveTheRangesThatSteppingDoes) {
  const TinyModel model;
  const std::vector<Token> tokens = random_tokens(200);
  double progress = 0;
  const Calibration chunked =
      calibrate(model.checkpoint(), tokens, {.progress = [&](auto, double done) { progress = done; }});
  const Calibration stepped = calibrate(model.checkpoint(), tokens, {.chunk = 1});
  EXPECT_EQ(progress, 1);
  EXPECT_EQ(chunked.values.size(), 2 * 7 + 1);
  for (const auto& [name, statistics] : chunked.values) {
    EXPECT_EQ(statistics.max_abs, stepped.values.at(name).max_abs) << name;
    EXPECT_EQ(statistics.mean_square, stepped.values.at(name).mean_square) << name;
  }
}

TEST(Calibration, RefusesTooLittleTextAndNonFiniteActivations) {
  const TinyModel model;
  EXPECT_THAT(refusal([&] { calibrate(model.checkpoint(), {}); }), HasSubstr("given 0"));
  EXPECT_THAT(refusal([&] { calibrate(model.checkpoint(), random_tokens(1)); }), HasSubstr("given 1"));
  const Altered huge(model.checkpoint(), "model.layers.1.input_layernorm.weight",
                     [](auto values) { values[0] = 1e30F; });
  EXPECT_THAT(refusal([&] { calibrate(huge, random_tokens(64)); }),
              AllOf(HasSubstr("layers.1"), HasSubstr("not finite")));
}

TEST(Calibration, ProtectsAnOutlierChannelAndIsRecorded) {
  ModelConfig config = tiny_config();
  config.tied = true;
  const TinyModel model(config);
  const Altered spiky(model.checkpoint(), "model.norm.weight", [](auto values) { values[5] *= 1000; });
  calibrate(spiky, random_tokens(128, 3)).save(model.folder() / "calibration");
  const Calibration calibration = Calibration::load(model.folder() / "calibration");

  std::vector<float> table(static_cast<std::size_t>(config.vocabulary) * config.width);
  spiky.read("model.embed_tokens.weight", 0, table);
  const auto error_in_channel = [&](const Calibration* statistics) {
    const auto path = model.folder() / "program";
    export_program(spiky, {.recipe = {.embedding_bits = 4}, .calibration = statistics}, path);
    const Program program(path);
    EXPECT_EQ(program.manifest().provenance.contains("calibration_tokens"), statistics != nullptr);
    const Tensor& stored = program.graph().tensors[0];
    std::vector<float> row(config.width);
    double error = 0;
    for (int token = 0; token < config.vocabulary; ++token) {
      read_row(stored, program.data(stored), token, row);
      error += std::abs(row[5] - table[token * config.width + 5]);
    }
    return error;
  };
  EXPECT_LT(error_in_channel(&calibration), 0.5 * error_in_channel(nullptr));
}

}  // namespace
}  // namespace assay
