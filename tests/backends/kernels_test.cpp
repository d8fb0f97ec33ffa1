// The conformance suite for operations: every set of kernels that this CPU runs, against the portable ones.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>

#include "assay/backends/native/native.h"
#include "assay/backends/portable/portable.h"
#include "assay/backends/xnnpack/xnnpack.h"
#include "random_matrix.h"

namespace assay {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;

struct Target {
  std::string name;
  const Backend* backend;
  std::function<std::unique_ptr<Kernels>(ThreadPool&)> make;
};

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

std::vector<Target> targets() {
  std::vector<Target> all{{"portable", &portable_backend, portable_kernels}};
  if (xnnpack_kernels != nullptr) all.push_back({"xnnpack", &xnnpack_backend, xnnpack_kernels});
  for (const Isa isa : supported_isas()) {
    all.push_back({"native_" + std::string(name_of(isa)), &native_backend,
                   [isa](ThreadPool& pool) { return native_kernels(pool, isa); }});
  }
  return all;
}

/// Rows that own their values, with room for a kernel to read past them.
struct Matrix {
  Matrix(int count, int width, unsigned seed = 1)
      : storage(gaussian(count * width + 64, seed)), rows{storage.data(), count, width} {}

  std::vector<float> values() const { return {rows.data, rows.data + rows.all().size()}; }

  std::vector<float> storage;
  Rows rows;
};

class Conformance : public ::testing::TestWithParam<Target> {
 protected:
  /// The matrix as this target's export would store it.
  static RandomMatrix lowered(int rows, int columns, const Scheme& scheme) {
    Graph graph{.tensors = {{"matrix", rows, columns, scheme}},
                .nodes = {{.op = Op::linear, .tensors = {0}}}};
    GetParam().backend->lower(graph, {});
    return {rows, columns, graph.tensors[0].scheme, graph.tensors[0].layout};
  }

  static std::vector<float> multiply(Kernels& kernels, const RandomMatrix& matrix, Rows x,
                                     int chunk = 1 << 20) {
    const Matrix y(x.count, matrix.tensor.rows);
    const float beyond = y.storage[y.rows.all().size()];
    const auto projection = kernels.prepare(std::array{&matrix.tensor}, matrix);
    for (int first = 0; first < x.count; first += chunk) {
      const int count = std::min(chunk, x.count - first);
      projection->run(x.slice(first, count), std::array{y.rows.slice(first, count)});
    }
    EXPECT_EQ(y.storage[y.rows.all().size()], beyond);
    return y.values();
  }

  void check_linear(int rows, int columns, const Scheme& scheme, int tokens) {
    SCOPED_TRACE(describe(scheme) + ", " + std::to_string(rows) + " by " + std::to_string(columns));
    const RandomMatrix matrix = lowered(rows, columns, scheme);
    const Matrix x(tokens, columns, 5);
    const std::vector<float> y = multiply(*kernels_, matrix, x.rows);
    // XNNPACK may round an input that lies on a boundary the other way.
    const bool is_ours = GetParam().backend != &xnnpack_backend;
    EXPECT_LT(relative_error(y, multiply(*reference_, matrix, x.rows)), is_ours ? 2e-6 : 2e-3);
    for (const int chunk : {1, 7}) {
      EXPECT_LE(relative_error(multiply(*kernels_, matrix, x.rows, chunk), y), is_ours ? 0 : 2e-6) << chunk;
    }
  }

  ThreadPool pool_{3};
  ThreadPool one_thread_{1};
  std::unique_ptr<Kernels> kernels_ = GetParam().make(pool_);
  std::unique_ptr<Kernels> reference_ = portable_kernels(one_thread_);
};

TEST(Native, InputsShareAScaleInTheGroupsThatTheRecipeAsksFor) {
  ThreadPool pool(1);
  for (const auto& [option, group] : {std::pair{"32", 32}, {"128", 128}, {"token", 320}}) {
    Graph graph{.tensors = {{"matrix", 24, 300, {.bits = 4, .group = 32, .activation_bits = 8}}},
                .nodes = {{.op = Op::linear, .tensors = {0}}}};
    native_backend.lower(graph, {.options = {{"activation_group", option}}});
    ASSERT_EQ(graph.tensors[0].scheme.activation_group, group);
    const RandomMatrix matrix(24, 300, graph.tensors[0].scheme, graph.tensors[0].layout);
    const auto product = [&](Kernels& kernels) {
      const Matrix y(11, 24);
      kernels.prepare(std::array{&matrix.tensor}, matrix)->run(Matrix(11, 300).rows, std::array{y.rows});
      return y.values();
    };
    EXPECT_LT(relative_error(product(*native_kernels(pool)), product(*portable_kernels(pool))), 2e-6)
        << option;
  }
}

std::vector<Scheme> every_scheme(int group, DType type) {
  std::vector<Scheme> schemes{{.float_type = type}};
  const Scheme base{.group = group, .float_type = type};
  for (int bits = 1; bits <= 8; ++bits) {
    for (const auto& [symmetric, activation_bits] : {std::pair{true, 8}, {true, 0}, {false, 0}}) {
      Scheme& scheme = schemes.emplace_back(base);
      scheme.bits = bits;
      scheme.symmetric = scheme.signed_scales = symmetric;
      scheme.activation_bits = activation_bits;
    }
  }
  schemes.push_back(Recipe{.qmode = "8da4nl", .group_size = group, .dtype = type}.linear_scheme());
  return schemes;
}

TEST_P(Conformance, LinearsMatchHoweverTokensAreChunked) {
  for (const Scheme& scheme : every_scheme(32, DType::fp16)) check_linear(37, 96, scheme, 23);
  for (const Scheme& scheme : every_scheme(0, DType::fp32)) check_linear(2, 3, scheme, 21);
}

TEST_P(Conformance, LinearsMatchWithAShortLastGroupAndSeveralBlocks) {
  for (const Scheme& scheme : every_scheme(256, DType::bf16)) check_linear(17, 1100, scheme, 20);
  for (const Scheme& scheme : every_scheme(64, DType::bf16)) check_linear(150, 70, scheme, 20);
}

TEST_P(Conformance, TheLargestProductsDoNotOverflow) {
  for (const Scheme& scheme : every_scheme(32, DType::bf16)) {
    if (scheme.activation_bits == 0) continue;
    for (const int code : {0, (1 << scheme.bits) - 1}) {
      RandomMatrix matrix = lowered(16, 64, scheme);
      std::ranges::fill(matrix.codes.codes, scheme.level(code) == 0 ? 0 : code);
      matrix.pack();
      const Matrix x(20, 64);
      for (int token = 0; token < 20; ++token)
        std::ranges::fill(x.rows[token], token % 2 == 0 ? 3.0F : -3.0F);
      EXPECT_LT(relative_error(multiply(*kernels_, matrix, x.rows), multiply(*reference_, matrix, x.rows)),
                1e-4)
          << describe(scheme);
    }
  }
}

TEST_P(Conformance, InputsOfZeroGiveZero) {
  const Matrix x(2, 64);
  std::ranges::fill(x.rows.all(), 0.0F);
  EXPECT_THAT(multiply(*kernels_, lowered(16, 64, {.bits = 4, .group = 32, .activation_bits = 8}), x.rows),
              Each(0.0F));
}

TEST_P(Conformance, RowOperationsMatch) {
  const Matrix a(300, 84, 1);
  const Matrix b(300, 84, 2);
  const Matrix turns(300, 42, 3);
  const std::vector<float> gain = gaussian(21);
  for (float& value : a.rows[0]) value *= 100;
  const auto check = [&](const char* name, auto operation) {
    const Matrix actual(300, 84);
    const Matrix expected(300, 84);
    operation(*kernels_, actual.rows);
    operation(*reference_, expected.rows);
    EXPECT_LT(relative_error(actual.storage, expected.storage), 1e-6) << name;
  };
  check("rms_norm", [&](Kernels& kernels, Rows y) { kernels.rms_norm(a.rows, gain, 1e-5F, y); });
  check("rope", [&](Kernels& kernels, Rows y) { kernels.rope(a.rows, turns.rows, y); });
  check("swiglu", [&](Kernels& kernels, Rows y) { kernels.swiglu(a.rows, b.rows, y); });
  check("add", [&](Kernels& kernels, Rows y) { kernels.add(a.rows, b.rows, y); });
}

TEST_P(Conformance, NormsSurviveWhatOverflowsFp16) {
  const auto normalize = [&](std::vector<float> x) {
    const Rows rows{x.data(), 1, static_cast<int>(x.size())};
    kernels_->rms_norm(rows, std::vector<float>(x.size(), 1), 1e-5F, rows);
    return x;
  };
  EXPECT_THAT(normalize({300, 300}), Each(FloatNear(1, 1e-6F)));
  EXPECT_THAT(normalize({0, 0}), ElementsAre(0, 0));
  std::vector<float> spike(4096);
  spike[7] = 1000;
  EXPECT_NEAR(normalize(spike)[7], 64, 1e-4);
}

TEST_P(Conformance, AttentionMatchesOverEveryCache) {
  constexpr int tokens = 300;
  const std::vector<float> scales(80, 0.03F);
  const Matrix q(tokens, 240, 1);
  const Matrix k(tokens, 80, 2);
  const Matrix v(tokens, 80, 3);
  for (const auto& cache_kind : {std::pair{KvMode::cache, DType::fp32},
                                 {KvMode::cache, DType::fp16},
                                 {KvMode::cache, DType::bf16},
                                 {KvMode::int8, DType::fp32},
                                 {KvMode::int8_static, DType::fp32}}) {
    const auto attend = [&](Kernels& kernels, int chunk) {
      KvCache cache({2, 40, tokens}, cache_kind.first, cache_kind.second, scales.data(), scales.data());
      const Matrix y(tokens, 240);
      for (int first = 0; first < tokens; first += chunk) {
        kernels.attention(q.rows.slice(first, chunk), k.rows.slice(first, chunk), v.rows.slice(first, chunk),
                          cache, first, y.rows.slice(first, chunk));
      }
      return y.values();
    };
    SCOPED_TRACE(std::string(name_of(cache_kind.first)) + " " + std::string(name_of(cache_kind.second)));
    const std::vector<float> y = attend(*kernels_, tokens);
    EXPECT_LT(relative_error(y, attend(*reference_, tokens)), 2e-6);
    for (const int chunk : {1, 5, 100}) EXPECT_EQ(relative_error(attend(*kernels_, chunk), y), 0) << chunk;
  }
}

TEST_P(Conformance, AttentionAveragesLargeValuesInAnFp16Cache) {
  const Matrix zeros(128, 8);
  const Matrix thousands(128, 8);
  const Matrix y(1, 8);
  std::ranges::fill(zeros.rows.all(), 0.0F);
  std::ranges::fill(thousands.rows.all(), 1000.0F);
  KvCache cache({1, 8, 128}, KvMode::cache, DType::fp16);
  kernels_->attention(zeros.rows.slice(0, 1), zeros.rows, thousands.rows, cache, 0, y.rows);
  EXPECT_THAT(y.values(), Each(FloatNear(1000, 0.01F)));
}

INSTANTIATE_TEST_SUITE_P(Kernels, Conformance, ::testing::ValuesIn(targets()),
                         [](const auto& test) { return test.param.name; });

// An emulated run says which instruction set its CPU model should lead to.
TEST(Isa, TheExpectedOneIsChosen) {
  const char* expected = std::getenv("ASSAY_EXPECTED_ISA");
  if (expected == nullptr) GTEST_SKIP() << "ASSAY_EXPECTED_ISA is not set";
  EXPECT_EQ(name_of(chosen_isa()), expected);
}

}  // namespace
}  // namespace assay
