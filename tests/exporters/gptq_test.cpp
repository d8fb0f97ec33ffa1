#include "assay/exporters/quantization/gptq/gptq.h"

#include <algorithm>
#include <numeric>

#include "assay/exporters/float_model.h"
#include "assay/exporters/quantization/gptq/feedback_rounder.h"
#include "assay/exporters/quantization/gptq/moments.h"
#include "assay/exporters/quantization/gptq/refit.h"
#include "assay/exporters/quantization/gptq/stages.h"
#include "assay/exporters/quantization/gptq/value_store.h"
#include "assay/exporters/tensor_inputs.h"
#include "assay/runtime/platform/file.h"
#include "tiny_model.h"

namespace assay {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pair;

// Neither is a multiple of a strip or of a group, and the tokens do not pair up.
constexpr int width = 150;
constexpr int tokens = 401;
constexpr int outputs = 20;

Rows rows_of(std::vector<float>& values, int columns) {
  return {values.data(), static_cast<int>(values.size()) / columns, columns};
}

/// Each row of `left` against each row of `right`.
std::vector<float> product(std::span<const float> left, std::span<const float> right) {
  std::vector<float> result;
  for (const float* x = left.data(); x != left.data() + left.size(); x += width) {
    for (const float* w = right.data(); w != right.data() + right.size(); w += width) {
      result.push_back(static_cast<float>(std::inner_product(x, x + width, w, 0.0)));
    }
  }
  return result;
}

/// Channels that move together, as a model's do: each is a blend of eight causes, and a little noise.
std::vector<float> correlated_inputs(unsigned seed) {
  const std::vector<float> blends = gaussian(8 * width, 7);
  const std::vector<float> causes = gaussian(8 * tokens, seed);
  std::vector<float> inputs = gaussian(tokens * width, seed + 1, 0.5F);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const float* cause = &causes[i / width * 8];
    inputs[i] += std::inner_product(cause, cause + 8, &blends[i % width * 8], 0.0F);
  }
  return inputs;
}

class GptqAlgebra : public ::testing::Test {
 protected:
  Moments moments_with(std::vector<float> targets) {
    const int columns = static_cast<int>(targets.size()) / tokens;
    Moments moments(width, columns);
    moments.add(rows_of(inputs, width), {targets.data(), tokens, columns}, std::vector<float>(tokens, 1),
                pool);
    return moments;
  }

  RowSource source() {
    return [&](int row, std::span<float> values) {
      std::copy_n(&weights[row * width], values.size(), values.begin());
    };
  }

  ThreadPool pool{2};
  std::vector<float> inputs = correlated_inputs(1);
  std::vector<float> weights = gaussian(outputs * width, 3);
  std::vector<float> damping = std::vector<float>(width, 1);
};

TEST_F(GptqAlgebra, MomentsAreTheSumsEvenOfHugeAndSilentChannels) {
  for (int token = 0; token < tokens; ++token) {
    inputs[token * width + 3] = 30000;
    inputs[token * width + 4] = 0;
  }
  std::vector<float> targets = gaussian(tokens * outputs, 5);
  const Moments moments = moments_with(targets);
  const auto dot = [&](Rows left, int i, Rows right, int j) {
    double total = 0;
    for (int token = 0; token < tokens; ++token)
      total += static_cast<double>(left[token][i]) * right[token][j];
    return total;
  };
  const Rows x = rows_of(inputs, width);
  const Rows y = rows_of(targets, outputs);
  for (const int i : {0, 3, 4, 63, 64, width - 1}) {
    for (int j = 0; j <= i; ++j) {
      ASSERT_NEAR(moments.hessian[i][j], dot(x, i, x, j),
                  1e-3 * std::sqrt(dot(x, i, x, i) * dot(x, j, x, j)));
    }
    for (int j = 0; j < outputs; ++j) {
      ASSERT_NEAR(moments.cross[i][j], dot(x, i, y, j), 1e-3 * std::sqrt(dot(x, i, x, i) * dot(y, j, y, j)));
    }
  }
}

TEST_F(GptqAlgebra, EveryInstructionSetMultipliesAlike) {
  std::vector<std::vector<float>> results;
  for (const Isa isa : supported_isas()) {
    const auto ops = compiled_for<AlgebraOps>(isa);
    constexpr int pairs = (tokens + 1) / 2;
    std::vector<std::uint32_t> words(strip_width * pairs);
    std::vector<float> steps(strip_width);
    const PackedTokens packed{words.data(), steps.data(), pairs};
    ops.pack(inputs.data(), tokens, width, std::vector<float>(tokens, 1).data(), 0, packed);
    Strip dots(strip_width);
    ops.add_dots(packed, 0, packed, strip_width, dots[0].lanes, strip_width);
    Strip products(outputs);
    ops.subtract_product(weights.data(), width, outputs, strip_width, dots.data(), products.data());
    results.emplace_back();
    for (const Line& line : products) std::ranges::copy(line.lanes, std::back_inserter(results.back()));
    EXPECT_LT(relative_error(results.back(), results.front()), 1e-4) << name_of(isa);
  }
}

TEST(GptqTokens, OnlyHugeOnesAreDiscounted) {
  std::vector<float> values{3000, 4000, 3, 4, 0, 5, 6, 8, 0, 0};
  std::vector<float> weights(5, 1);
  discount_huge_tokens(rows_of(values, 2), weights);
  EXPECT_THAT(weights, ElementsAre(FloatNear(0.003F, 1e-6F), 1, 1, 1, 1));
}

TEST_F(GptqAlgebra, ARefitFindsTheWeightsThatGiveTheTargets) {
  const std::vector<float> wanted = gaussian(outputs * width, 4);
  Moments moments = moments_with(product(inputs, wanted));
  std::ranges::fill(damping, 1e-3F);
  const FeedbackRounder rounder(moments.hessian, damping, 32, pool);
  Refit::to_outputs(std::move(moments.cross), source(), rounder.factor(), damping, pool).apply(1, 0, weights);
  EXPECT_LT(relative_error(weights, wanted), 0.01);
}

TEST_F(GptqAlgebra, ARefitUndoesAChangeOfTheInputsAndElseChangesNothing) {
  for (const float shrinkage : {1.0F, 0.8F}) {
    std::vector<float> exact = inputs;
    for (std::size_t i = 0; i < exact.size(); i += 2) exact[i] /= shrinkage;
    Moments moments = moments_with(exact);
    const FeedbackRounder rounder(moments.hessian, damping, 1, pool);
    std::vector<float> refitted = weights;
    Refit::to_inputs(std::move(moments.cross), rounder.factor(), damping, pool).apply(1, 0, refitted);
    EXPECT_LT(relative_error(product(inputs, refitted), product(exact, weights)), 0.002);
    EXPECT_EQ(relative_error(refitted, weights) < 0.002, shrinkage == 1);
  }
}

TEST_F(GptqAlgebra, FeedbackBeatsTheSearchOnNewInputsInEveryScheme) {
  const Moments moments = moments_with({});
  const std::vector<float> held_out = correlated_inputs(11);
  const std::span<const float> some = std::span(held_out).first(40 * width);
  const std::vector<float> exact = product(some, weights);
  std::vector<Scheme> schemes{Recipe{.qmode = "8da4nl"}.linear_scheme(),
                              Recipe{.qmode = "8da4nl", .group_size = 0}.linear_scheme(),
                              Recipe{.qmode = "16a4w_block", .dtype = DType::fp16}.linear_scheme()};
  for (int bits = 1; bits <= 8; ++bits) {
    const int group = std::array{32, 64, 256, 0}[bits % 4];
    schemes.push_back({.bits = bits, .group = group, .signed_scales = true});
    schemes.push_back({.bits = bits, .group = 32, .float_type = DType::bf16});
    schemes.push_back({.bits = bits, .group = group, .symmetric = false});
  }
  for (const Scheme& scheme : schemes) {
    CodeRows searched;
    CodeRows fed_back;
    round_rows(scheme, Algorithm::search, weights, std::vector<float>(width, 1), searched);
    FeedbackRounder(moments.hessian, damping, FeedbackRounder::turn_width(scheme), pool)
        .round(scheme, weights, fed_back);
    const auto error_of = [&](const CodeRows& rows) {
      return relative_error(product(some, values_of(scheme, width, rows)), exact);
    };
    EXPECT_LT(error_of(fed_back), 0.7 * error_of(searched)) << describe(scheme);
    EXPECT_LT(std::ranges::max(fed_back.codes), 1 << scheme.bits);
    EXPECT_TRUE(scheme.signed_scales || std::ranges::min(fed_back.scales) > 0);
    for (const float scale : fed_back.scales) ASSERT_EQ(scale, round_to(scheme.float_type, scale));
    if (scheme.scale_steps == 0) continue;
    const std::span<const float> row = std::span(fed_back.scales).first(scheme.groups(width));
    for (const float scale : row) EXPECT_EQ(std::fmod(scale, std::ranges::max(row) / 16), 0);
  }
}

TEST(ValueStore, SpillsPastItsLimitToAFileWithNoName) {
  const Scratch folder;
  ValueStore store(10000, folder.path());
  std::vector<ValueStore::Sheet> sheets(6);
  for (int round = 0; round < 3; ++round) {
    for (std::size_t i = 0; i < sheets.size(); ++i) {
      sheets[i] = {10, 100};
      std::ranges::fill(store.open(sheets[i]).all(), static_cast<float>(i + round));
      store.close(sheets[i]);
    }
    for (std::size_t i = 0; i < sheets.size(); ++i) {
      EXPECT_THAT(store.open(sheets[i]).all(), Each(static_cast<float>(i + round)));
      store.discard(sheets[i]);
    }
  }
  EXPECT_EQ(store.spilled_bytes(), 4 * 4000);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(GptqStages, LinearsThatShareAnInputShareAStageWithOrWithoutQuantizeSteps) {
  ModelConfig config = tiny_config();
  config.layers = 1;
  config.tied = true;
  TinyModel model(config);
  for (const char* qmode : {"8da4w", "16a4w_block"}) {
    const Program program(model.program({{"qmode", qmode}}));
    std::vector<std::pair<std::size_t, bool>> found;
    const std::vector<GptqStage> stages = gptq_stages(program.graph());
    found.reserve(stages.size());
    for (const GptqStage& stage : stages)
      found.emplace_back(stage.linears.size(), stage.residual.has_value());
    EXPECT_THAT(found,
                ElementsAre(Pair(3, false), Pair(1, true), Pair(2, false), Pair(1, true), Pair(1, false)));
    EXPECT_EQ(stages.back().tied, program.recipe().static_bits() == 0);
  }
}

/// A small vocabulary gives inputs that move together, as text does.
std::vector<Token> text_like(int count, unsigned seed) {
  std::vector<Token> text = random_tokens(count, seed);
  for (Token& token : text) token %= 12;
  return text;
}

double error_on_new_text(const TinyModel& model, const Settings& settings) {
  const Calibration calibration =
      calibrate(model.checkpoint(), text_like(1200, 1), {.sequence_length = 600, .threads = 1});
  const auto path = model.folder() / "program";
  export_program(model.checkpoint(),
                 {.recipe = Recipe::parse(settings), .calibration = &calibration, .threads = 1}, path);
  const std::vector<std::vector<Token>> text{text_like(64, 2)};
  std::vector<float> exact;
  FloatModel(model.checkpoint()).run(text, {.threads = 1, .logits = [&](int, int, Rows rows) {
                                              exact.assign(rows.data, rows[rows.count].data());
                                            }});
  Session session = open_session(path, 1);
  return relative_error(all_logits(session, text[0]), exact);
}

TEST(Gptq, BeatsTheCalibratedSearchOnEveryKindOfGraph) {
  ModelConfig config = tiny_config();
  config.qkv_bias = config.output_bias = config.ffn_bias = true;
  const TinyModel with_biases(config);
  config = tiny_config();
  config.tied = config.qk_norm = true;
  const TinyModel tied(config);
  const std::vector<Settings> recipes{
      {{"backend", "native"}, {"qmode", "8da4nl"}, {"embedding", "6,32"}},
      {{"backend", "native"}, {"qmode", "torchao:fpa3w"}, {"group_size", "64"}, {"kv", "kv8static"}},
      {{"backend", "native"}, {"qmode", "16a4w_block"}},
      {{"backend", "native"},
       {"qmode", "8da4w"},
       {"precision", "k_proj=3,row;up_proj=5,64;layers.0.mlp=float"}},
      {{"backend", "xnnpack"}, {"qmode", "8da4w"}},
      {{"backend", "portable"}, {"qmode", "4w"}, {"group_size", "row"}, {"kv", "off"}}};
  for (Settings settings : recipes) {
    if (cannot_run(Recipe::parse(settings))) continue;
    for (const TinyModel* model : {&with_biases, &tied}) {
      settings["algorithm"] = "search";
      const double searched = error_on_new_text(*model, settings);
      settings["algorithm"] = "gptq";
      EXPECT_LT(error_on_new_text(*model, settings), 0.8 * searched)
          << settings["backend"] << ' ' << settings["qmode"];
    }
  }
}

class GptqEncoding : public ::testing::Test {
 protected:
  std::vector<std::byte> encode(GptqOptions options, int threads) {
    options.sequences = sequences;
    options.spill_folder = model.folder().path();
    std::vector<std::byte> bytes(manifest.graph.weight_bytes());
    ThreadPool pool(threads);
    encode_with_gptq(manifest.graph, inputs, options, pool, [&](const Tensor& tensor) -> ByteSink {
      return
          [&](std::uint64_t offset, auto part) { std::ranges::copy(part, &bytes[tensor.offset + offset]); };
    });
    return bytes;
  }

  void change(const std::string& name, float factor) {
    const auto tensor = std::ranges::find(manifest.graph.tensors, name, &Tensor::name);
    RowSource& source = inputs.at(tensor - manifest.graph.tensors.begin()).source;
    source = [original = source, factor](int row, std::span<float> values) {
      original(row, values);
      for (float& value : values) value *= factor;
    };
  }

  const TinyModel model;
  Manifest manifest = plan_export(tiny_config(), {.qmode = "8da4w", .algorithm = "gptq"});
  const std::string head = serialize_head(manifest, "");
  std::vector<TensorInput> inputs = gather_inputs(model.checkpoint(), manifest, nullptr);
  std::vector<std::vector<Token>> sequences{random_tokens(600), random_tokens(1), {}, random_tokens(77, 2)};
};

TEST_F(GptqEncoding, DependsOnNeitherThreadsNorMemoryAndShowsProgress) {
  std::vector<double> shares;
  const auto in_memory = encode({.progress = [&](auto, double done) { shares.push_back(done); }}, 1);
  EXPECT_TRUE(in_memory == encode({.memory_bytes = 0}, 3));
  EXPECT_TRUE(in_memory == encode({.memory_bytes = 300'000}, 1));
  EXPECT_GT(shares.size(), 8);
  EXPECT_TRUE(std::ranges::is_sorted(shares));
  EXPECT_EQ(shares.back(), 1);
}

TEST_F(GptqEncoding, TakesInputsThatAreAllZero) {
  change("model.layers.0.post_attention_layernorm.weight", 0);
  const std::vector<std::byte> bytes = encode({}, 1);
  const Tensor& tensor =
      *std::ranges::find(manifest.graph.tensors, "model.layers.0.mlp.up_proj.weight", &Tensor::name);
  std::vector<float> exact(tensor.columns);
  std::vector<float> stored(tensor.columns);
  model.checkpoint().read(tensor.name, 0, exact);
  read_row(tensor, &bytes[tensor.offset], 0, stored);
  EXPECT_LT(relative_error(stored, exact), 0.12);
}

TEST_F(GptqEncoding, NamesWhatIsNotFiniteOrMissing) {
  change("model.layers.1.input_layernorm.weight", 1e30F);
  EXPECT_THAT(refusal([&] { encode({}, 1); }),
              AllOf(HasSubstr("layers.1.input_layernorm"), HasSubstr("not finite")));
  change("model.layers.0.self_attn.k_proj.weight", NAN);
  EXPECT_THAT(refusal([&] { encode({}, 1); }),
              AllOf(HasSubstr("layers.0.self_attn.k_proj"), HasSubstr("NaN")));
  sequences = {{1, 211}};
  EXPECT_THAT(refusal([&] { encode({}, 1); }), HasSubstr("211"));
  sequences.clear();
  EXPECT_THAT(refusal([&] { encode({}, 1); }), HasSubstr("calibration text"));
}

}  // namespace
}  // namespace assay
