// Inputs with one int8 scale a token must survive a model's loud channels.
#include "assay/exporters/float_model.h"
#include "assay/exporters/transforms/transforms.h"
#include "tiny_model.h"

namespace assay {
namespace {

class Quieting : public testing::Test {
 protected:
  /// The same float model, in which one channel of a norm and one of a SwiGLU are 1,000 times as loud.
  Quieting() {
    const auto one_of = [](int size, float factor) {
      std::vector<float> factors(size, 1);
      factors[5] = factor;
      return factors;
    };
    for (const Tensor& tensor : loud.graph().tensors) {
      const auto is = [&](const char* part) { return tensor.name.find(part) != std::string::npos; };
      if (is("post_attention_layernorm")) loud.scale_columns(tensor, one_of(tensor.columns, 1e3));
      if (is("mlp.")) loud.scale_columns(tensor, one_of(tensor.columns, 1e-3));
      if (is("up_proj")) loud.scale_rows(tensor, one_of(tensor.rows, 1e3));
    }
  }

  std::vector<float> logits_of(const Checkpoint& model, const Settings& settings,
                               const Calibration* calibration = nullptr) {
    const auto path = tiny.folder() / "program";
    export_program(model, {.recipe = Recipe::parse(settings), .calibration = calibration, .threads = 2},
                   path);
    Session session = open_session(path, 1);
    return all_logits(session, random_tokens(40));
  }

  TinyModel tiny;
  EditedCheckpoint loud{tiny.checkpoint(), false};
};

TEST_F(Quieting, SavesAModelWithLoudChannelsWithOrWithoutCalibration) {
  const std::vector<float> expected = logits_of(loud, {});
  const Calibration calibration = calibrate(loud, random_tokens(128, 7), {.threads = 1});
  for (const char* backend : {"portable", "xnnpack", "native"}) {
    Settings settings{{"backend", backend},
                      {"qmode", "torchao:8da8w"},
                      {"group_size", "row"},
                      {"activation_group", "token"}};
    if (cannot_run(Recipe::parse(settings))) continue;
    SCOPED_TRACE(backend);
    EXPECT_LT(relative_error(logits_of(loud, settings), expected), 0.05);
    EXPECT_LT(relative_error(logits_of(loud, settings, &calibration), expected), 0.05);
    settings["transforms"] = "none";
    EXPECT_GT(relative_error(logits_of(loud, settings), expected), 0.25);
  }
}

TEST_F(Quieting, LeavesOtherToolsAlgorithmsAndFinerScalesAlone) {
  for (Settings settings :
       {Settings{{"algorithm", "rtn"}}, {{"algorithm", "hqq"}}, {{"backend", "native"}}}) {
    settings["qmode"] = "8da4w";
    const std::vector<float> usual = logits_of(loud, settings);
    settings["transforms"] = "none";
    EXPECT_EQ(usual, logits_of(loud, settings));
  }
}

TEST_F(Quieting, AWeightThatIsNotFiniteIsStillNamed) {
  const Tensor& matrix = loud.graph().tensors[3];
  loud.scale_rows(matrix, std::array{1.0F, NAN});
  const std::string expected = "'" + matrix.name + "' holds NaN";
  EXPECT_THAT(refusal([&] { logits_of(loud, {{"qmode", "8da4w"}}); }), testing::HasSubstr(expected));
  EXPECT_THAT(refusal([&] { calibrate(loud, random_tokens(128)); }), testing::HasSubstr(expected));
}

TEST_F(Quieting, RowsAndChannelsOfZerosAreHarmless) {
  EditedCheckpoint pruned(tiny.checkpoint(), false);
  for (const Tensor& tensor : pruned.graph().tensors) {
    if (tensor.name.ends_with("proj.weight")) pruned.scale_rows(tensor, std::array{0.0F, 0.0F, 1.0F});
  }
  const std::vector<float> expected = logits_of(pruned, {});
  const Calibration calibration = calibrate(pruned, random_tokens(128, 7), {.threads = 1});
  for (const char* algorithm : {"search", "gptq", "rtn", "hqq"}) {
    for (const char* group : {"32", "row"}) {
      const Settings settings{
          {"backend", "xnnpack"}, {"qmode", "8da4w"}, {"group_size", group}, {"algorithm", algorithm}};
      if (cannot_run(Recipe::parse(settings))) continue;
      EXPECT_LT(relative_error(logits_of(pruned, settings, &calibration), expected), 0.3)
          << algorithm << group;
    }
  }
}

TEST_F(Quieting, LetsNoColumnTakeOverARowOfFewBits) {
  EditedCheckpoint amplified(tiny.checkpoint(), false);
  const Tensor& gain = amplified.graph().tensors[2];
  std::vector<float> factors(gain.columns, 1);
  factors[5] = 100;
  amplified.scale_columns(gain, factors);
  const auto gain_after = [&](int group) {
    EditedCheckpoint quieted(amplified, false);
    Calibration calibration = calibrate(amplified, random_tokens(64));
    quiet_loud_channels(quieted, calibration, {.bits = 4, .group = group});
    quieted.read(gain.name, 0, factors);
    return std::abs(factors[5]);
  };
  EXPECT_GT(gain_after(0), 3 * gain_after(32));
}

TEST_F(Quieting, ItsShortPassGivesWhatALongOneDoes) {
  const auto pass = [&](int count) {
    std::vector<float> logits;
    const std::vector<Token> tokens = random_tokens(count);
    const auto keep = [&](int, int, Rows rows) { logits.assign(rows.data, rows[21].data()); };
    FloatModel(tiny.checkpoint()).run({&tokens, 1}, {.threads = 3, .logits = keep});
    return logits;
  };
  EXPECT_LT(relative_error(pass(22), pass(100)), 1e-6);
}

}  // namespace
}  // namespace assay
