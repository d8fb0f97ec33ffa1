// The conformance suite for whole programs: each back end's export, on it and on the portable one.
#include <malloc.h>

#include <array>

#include "gpu.h"
#include "tiny_model.h"

namespace assay {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::vector<Settings> recipes() {
  std::vector<Settings> all{{{"kv", "off"}},        {{"kv", "off"}, {"shapes", "static"}},
                            {{"shapes", "static"}}, {{"kv", "kv8"}},
                            {{"kv", "kv8static"}},  {{"dtype", "fp16"}},
                            {{"dtype", "bf16"}},    {{"qmode", "int8"}}};
  for (const char* group : {"32", "64", "128", "256", "row"}) {
    for (const char* qmode : {"8da4w", "4w", "8da4nl"})
      all.push_back({{"qmode", qmode}, {"group_size", group}});
  }
  for (int bits = 1; bits <= 8; ++bits) {
    const std::string width = std::to_string(bits);
    all.push_back({{"qmode", "torchao:8da" + width + "w"}, {"group_size", bits % 2 == 0 ? "row" : "64"}});
    for (const char* group : {"32", "64", "128", "256"}) {
      if (bits < 8) all.push_back({{"qmode", "torchao:fpa" + width + "w"}, {"group_size", group}});
    }
    if (bits > 1) all.push_back({{"qmode", "8da4w"}, {"embedding", width + (bits % 2 == 0 ? ",32" : ",0")}});
  }
  return all;
}

/// One input or cached value that rounds the other way moves everything after it a little.
double tolerance_of(const Recipe& recipe) {
  const bool rounds = recipe.linear_scheme().activation_bits > 0 || recipe.dtype != DType::fp32 ||
                      recipe.kv == KvMode::int8 || recipe.kv == KvMode::int8_static;
  return rounds ? 2e-2 : 1e-5;
}

class Programs : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (on_gpu()) return require_gpu();
    if (const auto reason = find_backend(GetParam()).unsupported({})) GTEST_SKIP() << *reason;
  }

  static bool on_gpu() { return GetParam() == "vulkan"; }
  static std::string four_bits() { return on_gpu() ? "torchao:fpa4w" : "8da4w"; }

  static Settings on_backend(Settings settings = {}) {
    settings["backend"] = GetParam();
    return settings;
  }

  const std::vector<Token> tokens_ = random_tokens(24);
};

TEST_P(Programs, EveryRecipeMatchesThePortableBackEnd) {
  ModelConfig config = tiny_config();
  config.tied = config.qkv_bias = config.qk_norm = true;
  TinyModel model(config);
  for (const Settings& recipe : recipes()) {
    SCOPED_TRACE(::testing::PrintToString(recipe));
    const Settings settings = on_backend(recipe);
    if (const auto reason = find_backend(GetParam()).unsupported(Recipe::parse(settings))) {
      EXPECT_TRUE(GetParam() == "xnnpack" ||
                  (on_gpu() && recipe.at("qmode").find("8da") != std::string::npos));
      EXPECT_THAT(refusal([&] { model.program(settings); }), HasSubstr(*reason));
      continue;
    }
    const auto path = model.program(settings);
    Session session = open_session(path, 2);
    Session reference(std::make_shared<Program>(path), find_backend("portable"), 1);
    EXPECT_LT(relative_error(all_logits(session, tokens_, 10), all_logits(reference, tokens_)),
              tolerance_of(Recipe::parse(settings)));
  }
}

TEST_P(Programs, EveryWayOfRunningGivesTheFloatModel) {
  TinyModel model;
  Session reference = model.session();
  const std::vector<float> expected = all_logits(reference, tokens_);
  for (const auto& [settings, tolerance] :
       std::vector<std::pair<Settings, double>>{{{}, 1e-5},
                                                {{{"kv", "off"}}, 1e-5},
                                                {{{"kv", "off"}, {"shapes", "static"}}, 1e-5},
                                                {{{"shapes", "static"}}, 1e-5},
                                                {{{"max_seq_len", "5"}}, 1e-5},
                                                {{{"dtype", "fp16"}}, 2e-3},
                                                {{{"dtype", "bf16"}}, 1e-2},
                                                {{{"kv", "kv8"}}, 2e-2},
                                                {{{"kv", "kv8static"}}, 4e-2},
                                                {{{"qmode", "int8"}}, 3e-2},
                                                {{{"qmode", four_bits()}}, 0.3}}) {
    Session session = model.session(on_backend(settings));
    EXPECT_LT(relative_error(all_logits(session, tokens_, 11), expected), tolerance)
        << ::testing::PrintToString(settings);
  }
}

TEST_P(Programs, ResultsDependOnNeitherThreadsNorChunksNorTheRowsAskedFor) {
  TinyModel model;
  const auto path = model.program(on_backend({{"qmode", four_bits()}}));
  const std::vector<Token> tokens = random_tokens(290);
  Session whole = open_session(path, 1);
  const std::vector<float> expected = all_logits(whole, tokens);
  const double tolerance = GetParam() == "xnnpack" ? 2e-2 : on_gpu() ? 1e-5 : 0;
  for (const auto& [threads, chunk] : {std::pair{2, 1}, {3, 9}, {5, 100}}) {
    Session session = open_session(path, threads);
    EXPECT_LE(relative_error(all_logits(session, tokens, chunk), expected), tolerance) << threads;
    session.rewind();
    EXPECT_LE(relative_error(session.feed(tokens).all(), std::span(expected).last(session.vocabulary())),
              tolerance);
  }
}

TEST_P(Programs, ARewoundSessionEqualsANewOne) {
  TinyModel model;
  const auto path = model.program(on_backend({{"kv", "kv8"}}));
  Session used = open_session(path);
  Session fresh = open_session(path);
  used.feed(random_tokens(60, 7));
  used.rewind();
  EXPECT_EQ(all_logits(used, tokens_, 2), all_logits(fresh, tokens_, 2));
}

TEST_P(Programs, TheContextLimitIsARecoverableError) {
  TinyModel model;
  const std::span<const Token> tokens = tokens_;
  for (const char* kv : {"off", "kv", "kv8"}) {
    Session session = model.session(on_backend({{"max_context", "8"}, {"kv", kv}}));
    EXPECT_THAT(refusal([&] { session.feed(tokens.first(9)); }),
                AllOf(HasSubstr("9 tokens"), HasSubstr("of 8")));
    session.feed(tokens.first(5));
    EXPECT_THAT(refusal([&] { session.feed(tokens.first(5)); }),
                AllOf(HasSubstr("10 tokens"), HasSubstr("of 8")));
    EXPECT_THAT(refusal([&] { session.feed(std::array{211}); }), HasSubstr("id 211"));
    session.feed(tokens.subspan(5, 2));
    const std::vector<float> last = all_logits(session, tokens.subspan(7, 1));
    EXPECT_THAT(refusal([&] { session.feed(tokens.first(1)); }), HasSubstr("9 tokens"));
    session.rewind();
    EXPECT_LT(relative_error(session.feed(tokens.first(8)).all(), last), 1e-2);
  }
}

TEST_P(Programs, DecodingDoesNotGrowTheHeap) {
  TinyModel model;
  Session session = model.session(on_backend({{"qmode", four_bits()}}));
  // The heap is the driver's too, so on a GPU it is the device's memory that must not grow once the cache
  // has.
  const auto used = [&] {
    return on_gpu() ? session.engine().report().metrics.at("device_peak_bytes") : mallinfo2().uordblks;
  };
  session.feed(on_gpu() ? random_tokens(513) : tokens_);
  const double before = used();
  for (int step = 0; step < 300; ++step) session.feed(std::span(tokens_).first(1));
  EXPECT_EQ(used(), before);
}

/// A target with a file format of its own has a suite of its own.
std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const Backend& backend : backends()) {
    if (backend.name == "coreml") continue;
    if (backend.packager == nullptr || backend.unavailable == nullptr) names.emplace_back(backend.name);
  }
  return names;
}

INSTANTIATE_TEST_SUITE_P(Backends, Programs, ::testing::ValuesIn(backend_names()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace assay
