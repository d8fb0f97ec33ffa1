#include "assay/exporters/quantization/rounding.h"

#include <algorithm>
#include <numeric>

#include "assay/exporters/quantization/encoder.h"
#include "numbers.h"
#include "scratch.h"

namespace assay {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;

/// The weights as they read back from an encoded tensor.
std::vector<float> encoded(const Scheme& scheme, const std::vector<float>& weights, int columns,
                           const RoundingOptions& options = {}) {
  const Tensor tensor{"the.matrix", static_cast<int>(weights.size()) / columns, columns, scheme};
  std::vector<std::byte> bytes(tensor.bytes());
  ThreadPool pool(1);
  encode_tensor(
      tensor,
      [&](int row, std::span<float> values) {
        std::copy_n(&weights[row * columns], values.size(), values.begin());
      },
      options, pool, [&](std::uint64_t offset, auto packed) { std::ranges::copy(packed, &bytes[offset]); });
  std::vector<float> values(weights.size());
  for (int row = 0; row < tensor.rows; ++row) {
    read_row(tensor, bytes.data(), row, std::span(values).subspan(row * columns, columns));
  }
  return values;
}

/// ExecuTorch's default, from its description: a scale alone, refitted to its own rounding 20 times.
std::vector<float> hqq_by_hand(std::vector<float> weights, int bits, std::size_t group) {
  const auto half = static_cast<float>(1 << (bits - 1));
  for (std::size_t first = 0; first < weights.size(); first += group) {
    const std::span<float> w(&weights[first], group);
    float scale = std::max(std::ranges::max(w), -std::ranges::min(w)) / half;
    const auto level = [&](float x) { return std::clamp(std::nearbyint(x / scale), -half, half - 1); };
    for (int iteration = 0; iteration < 20; ++iteration) {
      float wq = 0;
      float qq = 0;
      for (const float x : w) {
        wq += x * level(x);
        qq += level(x) * level(x);
      }
      if (qq > 0) scale = wq / qq;
    }
    for (float& x : w) x = scale * level(x);
  }
  return weights;
}

/// The error that the search minimizes.
double emphasized_error(const Scheme& scheme, const std::vector<float>& rounded,
                        const std::vector<float>& weights) {
  double total = 0;
  for (std::size_t first = 0; first < weights.size(); first += scheme.group) {
    const auto group = std::span(weights).subspan(first, scheme.group);
    const double mean_square =
        std::inner_product(group.begin(), group.end(), group.begin(), 0.0) / scheme.group;
    for (std::size_t i = first; i < first + scheme.group; ++i) {
      total += std::pow(rounded[i] - weights[i], 2) *
               (1 + search_emphasis(scheme) * std::pow(weights[i], 2) / mean_square);
    }
  }
  return total;
}

TEST(Rounding, TheSearchBeatsHqqAtEveryWidthAndGroup) {
  std::vector<float> heavy = gaussian(1 << 14, 2);
  for (float& w : heavy) w *= std::sqrt(std::abs(w));
  for (const std::vector<float>& weights : {gaussian(1 << 14), heavy}) {
    for (int bits = 1; bits <= 8; ++bits) {
      for (const int group : {32, 256}) {
        const std::vector<float> hqq = hqq_by_hand(weights, bits, group);
        const double hqq_error = relative_error(hqq, weights);
        EXPECT_NEAR(
            relative_error(encoded({.bits = bits, .group = group}, weights, 512, {Algorithm::hqq}), weights),
            hqq_error, 0.005 * hqq_error);
        for (const bool signed_scales : {false, true}) {
          const Scheme scheme{.bits = bits, .group = group, .signed_scales = signed_scales};
          EXPECT_LT(emphasized_error(scheme, encoded(scheme, weights, 512), weights),
                    emphasized_error(scheme, hqq, weights))
              << describe(scheme);
        }
      }
    }
  }
}

TEST(Rounding, OffsetsAndLevelsAreSearchedToo) {
  const std::vector<float> weights = gaussian(1 << 14);
  for (int bits = 1; bits <= 7; ++bits) {
    const Scheme scheme{.bits = bits, .group = 64, .symmetric = false};
    EXPECT_LT(relative_error(encoded(scheme, weights, 512), weights),
              relative_error(encoded(scheme, weights, 512, {Algorithm::rtn}), weights))
        << bits;
  }
  const auto error_of = [&](const char* qmode) {
    Scheme scheme = Recipe{.qmode = qmode}.linear_scheme();
    scheme.signed_scales = true;
    return relative_error(encoded(scheme, weights, 512), weights);
  };
  EXPECT_LT(error_of("8da4nl"), 0.96 * error_of("8da4w"));
}

TEST(Rounding, PlainRoundingFollowsTheAffineFormulas) {
  // A scale of 7.5 / 7.5, and of (2.1 + 0.9) / 3 with a zero point of 1.
  EXPECT_THAT(encoded({.bits = 4}, {7.5F, -7.5F, 2.5F, 0.6F}, 4, {Algorithm::rtn}), ElementsAre(7, -8, 2, 1));
  EXPECT_THAT(encoded({.bits = 2, .symmetric = false}, {-0.875F, 2.125F, 0.4F, 1.2F}, 4, {Algorithm::rtn}),
              ElementsAre(-1, 2, 0, 1));
}

TEST(Rounding, TinyZeroAndConstantGroupsStayFiniteInFp16) {
  for (const Algorithm algorithm : {Algorithm::rtn, Algorithm::hqq, Algorithm::search}) {
    for (const bool symmetric : {true, false}) {
      const Scheme scheme{.bits = 8, .symmetric = symmetric, .float_type = DType::fp16};
      EXPECT_THAT(encoded(scheme, {0, 0.001F}, 2, {algorithm}),
                  ElementsAre(FloatNear(0, 1e-7F), FloatNear(0.001F, 1e-5F)));
      EXPECT_THAT(encoded(scheme, {0, 0}, 2, {algorithm}), Each(0.0F));
      EXPECT_THAT(encoded(scheme, {5, 5}, 2, {algorithm}), Each(FloatNear(5, 0.05F)));
    }
  }
}

TEST(Rounding, ImportanceMovesTheErrorToQuietChannels) {
  const std::vector<float> weights = gaussian(64 * 64);
  std::vector<float> importance(64, 0);
  const Scheme scheme{.bits = 3, .group = 32};
  const std::vector<float> plain = encoded(scheme, weights, 64);
  EXPECT_EQ(encoded(scheme, weights, 64, {.mean_square = importance}), plain);

  // The second group's importance stays zero, so it is rounded as if there were none.
  importance[3] = 1000;
  const std::vector<float> weighted = encoded(scheme, weights, 64, {.mean_square = importance});
  const auto columns = [](const std::vector<float>& matrix, int first, int count) {
    std::vector<float> picked;
    for (int row = 0; row < 64; ++row)
      picked.insert(picked.end(), &matrix[row * 64 + first], &matrix[row * 64 + first] + count);
    return picked;
  };
  EXPECT_LT(relative_error(columns(weighted, 3, 1), columns(weights, 3, 1)),
            0.5 * relative_error(columns(plain, 3, 1), columns(weights, 3, 1)));
  EXPECT_LT(relative_error(columns(weighted, 32, 32), columns(plain, 32, 32)), 1e-5);

  importance[40] = NAN;
  EXPECT_THAT(refusal([&] { encoded(scheme, weights, 64, {.mean_square = importance}); }),
              HasSubstr("the.matrix"));
}

TEST(Rounding, SteppedScalesAreWholeSixteenthsOfTheRowsLargest) {
  std::vector<float> weights = gaussian(16 * 300, 1, 0.02F);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const std::size_t loudness = i % 300 / 32 % 5 * (i / 300);
    weights[i] *= static_cast<float>(loudness);
  }
  for (const Algorithm algorithm : {Algorithm::rtn, Algorithm::hqq, Algorithm::search}) {
    for (const DType type : {DType::fp32, DType::fp16, DType::bf16}) {
      const Scheme scheme{.bits = 4, .group = 32, .float_type = type, .scale_steps = 16};
      CodeRows rows;
      round_rows(scheme, algorithm, weights, std::vector<float>(300, 1), rows);
      for (std::size_t i = 0; i < rows.scales.size(); ++i) {
        const float unit = std::ranges::max(std::span(rows.scales).subspan(i / 10 * 10, 10)) / 16;
        ASSERT_GE(rows.scales[i], unit);
        ASSERT_EQ(rows.scales[i], std::round(rows.scales[i] / unit) * unit);
        ASSERT_EQ(rows.scales[i], round_to(type, rows.scales[i]));
      }
      const std::vector<float> free = encoded({.bits = 4, .group = 32}, weights, 300, {algorithm});
      EXPECT_LT(relative_error(encoded(scheme, weights, 300, {algorithm}), weights),
                1.15 * relative_error(free, weights));
    }
  }
}

TEST(Rounding, NothingNonFiniteIsStored) {
  EXPECT_THAT(refusal([] { encoded({.bits = 4}, {1, NAN}, 2); }),
              AllOf(HasSubstr("the.matrix"), HasSubstr("NaN")));
  EXPECT_THAT(refusal([] { encoded({}, {1, -INFINITY}, 2); }), HasSubstr("infinity"));
  EXPECT_THAT(refusal([] { encoded({.float_type = DType::fp16}, {1, 1e5F}, 2); }),
              HasSubstr("too large for fp16"));
  EXPECT_THAT(refusal([] { encoded({.bits = 2, .float_type = DType::fp16}, {1, 1e6F}, 2); }),
              HasSubstr("too large for fp16"));
}

}  // namespace
}  // namespace assay
