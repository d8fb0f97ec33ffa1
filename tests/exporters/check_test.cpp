// The check that ends a calibrated export.
#include "assay/exporters/check/check.h"

#include "assay/exporters/transforms/edited_checkpoint.h"
#include "assay/runtime/generation/softmax.h"
#include "assay/runtime/platform/file.h"
#include "tiny_model.h"

namespace assay {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;

class Check : public ::testing::Test {
 protected:
  // Confident predictions, as a trained model makes, so that garbage is far from them.
  Check() { model.scale_columns(tensor("model.norm.weight"), std::array{4.0F}); }

  const Tensor& tensor(const std::string& name) const {
    return *std::ranges::find(model.graph().tensors, name, &Tensor::name);
  }

  CheckReport check(const Settings& settings, const std::vector<Token>& text = random_tokens(256, 9)) {
    const Calibration calibration = calibrate(model, text, {.threads = 1});
    CheckReport report;
    manifest =
        export_program(
            model,
            {.recipe = Recipe::parse(settings),
             .calibration = &calibration,
             .threads = 1,
             .check = [&](const Program& program) { report = check_program(program, model, tokens, 1); }},
            path)
            .manifest;
    return report;
  }

  TinyModel tiny;
  EditedCheckpoint model{tiny.checkpoint(), false};
  std::filesystem::path path = tiny.folder() / "program";
  std::vector<Token> tokens = random_tokens(100);
  Manifest manifest;
};

TEST_F(Check, ReportsWhatASessionOnTheProgramGives) {
  check({});
  Session reference = open_session(path, 1);
  const Rows expected = reference.feed(tokens, 100);
  for (const char* backend : {"native", "portable", "xnnpack"}) {
    for (const char* qmode : {"8da4w", "8a8w"}) {
      if (cannot_run({.backend = backend, .qmode = qmode})) continue;
      const CheckReport report = check({{"backend", backend}, {"qmode", qmode}});
      Session session = open_session(path, 1);
      const Rows logits = session.feed(tokens, 100);
      double kl = 0;
      double top1 = 0;
      for (int row = 0; row < 100; ++row) {
        kl += kl_divergence(expected[row], logits[row]) / 100;
        top1 += most_likely(expected[row]) == most_likely(logits[row]) ? 0.01 : 0;
      }
      EXPECT_NEAR(report.kl / kl, 1, 1e-3) << qmode << " on " << backend;
      EXPECT_NEAR(report.top1, top1, 1e-9);
      EXPECT_EQ(report.clipped.has_value(), manifest.recipe.static_bits() > 0);
      EXPECT_EQ(report.worst_blocks.size(), 4);
      EXPECT_EQ(fault_of(report, manifest), std::nullopt);
    }
  }
}

TEST_F(Check, NamesTheLayerThatAnOutlierChannelRuinsAndTheTransformsMendIt) {
  // The same model, with one channel of the values 1,000 times the rest. Values never get 16 bits.
  std::vector<float> factors(16, 1);
  factors[3] = 1000;
  model.scale_rows(tensor("model.layers.0.self_attn.v_proj.weight"), factors);
  factors.assign(64, 1);
  for (int head = 0; head < 4; ++head) factors[head * 8 + 3] = 1e-3F;
  model.scale_columns(tensor("model.layers.0.self_attn.o_proj.weight"), factors);

  const CheckReport plain = check({{"qmode", "8a8w"}, {"observer", "minmax"}, {"transforms", "none"}});
  EXPECT_THAT(fault_of(plain, manifest), Optional(HasSubstr("layer 0")));
  for (const char* transforms : {"smooth", "all"})
    EXPECT_LT(check({{"qmode", "8a8w"}, {"transforms", transforms}}).kl, 0.05) << transforms;
}

TEST_F(Check, ReportsClippingWhenTheTextWasTooNarrow) {
  std::vector<float> factors(tiny_config().vocabulary, 1);
  factors[7] = 0.01F;
  model.scale_rows(tensor("model.embed_tokens.weight"), factors);
  const std::vector<Token> quiet_token(64, 7);

  EXPECT_LT(*check({{"qmode", "16a8w"}}).clipped, 1e-4);
  const CheckReport report = check({{"qmode", "16a8w"}}, quiet_token);
  EXPECT_GT(*report.clipped, 0.01);
  EXPECT_EQ(report.most_clipped[0].name, "model.embed_tokens.quantized");
  EXPECT_GT(report.most_clipped[0].figure, 0.9);
  EXPECT_THAT(fault_of(report, manifest), Optional(HasSubstr("embedding")));
  EXPECT_GT(*check({{"kv", "kv8static"}}, quiet_token).clipped, 0.1);
}

TEST_F(Check, PassesRecipesThatAreMeantToBeLossy) {
  for (const char* qmode : {"torchao:8da1w", "torchao:fpa2w", "torchao:8da3w", "16a4w"}) {
    const CheckReport report = check({{"qmode", qmode}, {"group_size", "row"}, {"algorithm", "rtn"}});
    EXPECT_GT(report.kl, 0.1) << qmode;
    EXPECT_EQ(fault_of(report, manifest), std::nullopt) << qmode;
  }
  EXPECT_THAT(fault_of({.kl = NAN, .worst_blocks = {{"layer 3"}}}, manifest), Optional(HasSubstr("layer 3")));
}

TEST_F(Check, ARefusedProgramReplacesNothing) {
  write_file(path, "old");
  const auto refuse = [](const Program&) { throw std::invalid_argument("refused"); };
  EXPECT_EQ(refusal([&] { export_program(model, {.threads = 1, .check = refuse}, path); }), "refused");
  EXPECT_EQ(read_file(path), "old");
}

}  // namespace
}  // namespace assay
