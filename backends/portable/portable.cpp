#include "assay/backends/portable/portable.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "assay/backends/cpu/engine.h"
#include "assay/runtime/program/layout.h"

namespace assay {
namespace {

float dot(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

/// Replaces a token's inputs by what int8 with a scale and a zero point can represent.
void round_token(std::span<float> x) {
  const float low = std::min(std::ranges::min(x), 0.0F);
  const float high = std::max(std::ranges::max(x), 0.0F);
  if (low == high) return;
  const float steps_per_unit = 255 / (high - low);
  const float zero = std::nearbyint(-128 - low * steps_per_unit);
  for (float& value : x) {
    value =
        (std::clamp(std::nearbyint(value * steps_per_unit) + zero, -128.0F, 127.0F) - zero) / steps_per_unit;
  }
}

/// Replaces a group of inputs by what symmetric int8 can represent.
void round_group(std::span<float> x) {
  float largest = 1e-30F;
  for (const float value : x) largest = std::max(largest, std::abs(value));
  for (float& value : x) value = std::nearbyint(value * (127 / largest)) * (largest / 127);
}

void round_activations(const Scheme& scheme, std::span<float> x) {
  if (scheme.activation_bits == 0) return;
  const std::size_t group = scheme.activation_group;
  if (group == 0) {
    round_token(x);
    return;
  }
  for (std::size_t i = 0; i < x.size(); i += group) round_group(x.subspan(i, std::min(group, x.size() - i)));
}

class PortableProjection : public Projection {
 public:
  PortableProjection(std::span<const Tensor* const> matrices, const Weights& weights, ThreadPool& pool,
                     std::vector<float>& scratch)
      : matrices_(matrices.begin(), matrices.end()), weights_(weights), pool_(pool), scratch_(scratch) {}

  void run(Rows input, std::span<const Rows> outputs) override {
    scratch_.resize(static_cast<std::size_t>(input.count + pool_.threads()) * input.width);
    const Rows x{scratch_.data(), input.count, input.width};
    const Rows weight_rows{x[x.count].data(), pool_.threads(), x.width};
    std::ranges::copy(input.all(), x.data);
    for (int token = 0; token < x.count; ++token) round_activations(matrices_[0]->scheme, x[token]);

    for (std::size_t i = 0; i < matrices_.size(); ++i) {
      const Tensor& matrix = *matrices_[i];
      const std::byte* data = weights_.data(matrix);
      pool_.for_each((matrix.rows + task_rows - 1) / task_rows, [&](int task, int thread) {
        for (int row = task * task_rows; row < std::min((task + 1) * task_rows, matrix.rows); ++row) {
          read_row(matrix, data, row, weight_rows[thread]);
          for (int token = 0; token < x.count; ++token)
            outputs[i][token][row] = dot(x[token], weight_rows[thread]);
        }
      });
    }
  }

 private:
  static constexpr int task_rows = 32;

  std::vector<const Tensor*> matrices_;
  const Weights& weights_;
  ThreadPool& pool_;
  std::vector<float>& scratch_;
};

class PortableKernels : public Kernels {
 public:
  explicit PortableKernels(ThreadPool& pool) : pool_(pool) {}

  std::unique_ptr<Projection> prepare(std::span<const Tensor* const> matrices,
                                      const Weights& weights) override {
    return std::make_unique<PortableProjection>(matrices, weights, pool_, scratch_);
  }

  void rms_norm(Rows x, std::span<const float> gain, float epsilon, Rows y) override {
    for (std::size_t start = 0; start < x.all().size(); start += gain.size()) {
      const std::span<const float> run = x.all().subspan(start, gain.size());
      const float scale = 1 / std::sqrt(dot(run, run) / static_cast<float>(run.size()) + epsilon);
      for (std::size_t i = 0; i < run.size(); ++i) y.data[start + i] = run[i] * scale * gain[i];
    }
  }

  void rope(Rows x, Rows turns, Rows y) override {
    const int pairs = turns.width / 2;
    for (int token = 0; token < x.count; ++token) {
      for (int head = 0; head < x.width; head += turns.width) {
        for (int i = 0; i < pairs; ++i) {
          const float cosine = turns[token][i];
          const float sine = turns[token][pairs + i];
          const float first = x[token][head + i];
          const float second = x[token][head + pairs + i];
          y[token][head + i] = first * cosine - second * sine;
          y[token][head + pairs + i] = second * cosine + first * sine;
        }
      }
    }
  }

  void attention(Rows q, Rows k, Rows v, KvCache& cache, int position, Rows y) override {
    const auto [kv_heads, dim, capacity] = cache.shape();
    const int end = position + k.count;
    scratch_.reserve((2ULL * dim + 1) * capacity);
    scratch_.resize((2ULL * dim + 1) * end);
    const Rows keys{scratch_.data(), end, dim};
    const Rows values{keys[end].data(), end, dim};
    const int group = q.width / k.width;

    for (int kv_head = 0; kv_head < kv_heads; ++kv_head) {
      for (int token = 0; token < k.count; ++token)
        cache.store(kv_head, position + token, k[token], v[token]);
      for (int past = 0; past < end; ++past) {
        cache.read_key(kv_head, past, keys[past]);
        cache.read_value(kv_head, past, values[past]);
      }
      for (int token = 0; token < q.count; ++token) {
        const std::span<float> scores(values[end].data(), end - q.count + token + 1);
        for (int head = kv_head * group; head < (kv_head + 1) * group; ++head) {
          attend(q[token].subspan(head * dim, dim), keys, values, scores, y[token].subspan(head * dim, dim));
        }
      }
    }
  }

  void swiglu(Rows gate, Rows up, Rows y) override {
    std::ranges::transform(gate.all(), up.all(), y.data,
                           [](float g, float u) { return g / (1 + std::exp(-g)) * u; });
  }

  void add(Rows a, Rows b, Rows y) override { std::ranges::transform(a.all(), b.all(), y.data, std::plus()); }

  void quantize(const Grid& grid, Rows x, Rows y) override {
    std::ranges::transform(x.all(), y.data, [&](float value) {
      return std::clamp(std::nearbyint(value / grid.scale) * grid.scale, grid.lowest(), grid.highest());
    });
  }

 private:
  /// One query against as many positions as `scores` has room for.
  static void attend(std::span<const float> query, Rows keys, Rows values, std::span<float> scores,
                     std::span<float> result) {
    const int visible = static_cast<int>(scores.size());
    const float scale = 1 / std::sqrt(static_cast<float>(query.size()));
    for (int past = 0; past < visible; ++past) scores[past] = dot(query, keys[past]) * scale;

    const float highest = std::ranges::max(scores);
    for (float& score : scores) score = std::exp(score - highest);
    const float total = std::reduce(scores.begin(), scores.end());

    std::ranges::fill(result, 0.0F);
    for (int past = 0; past < visible; ++past) {
      const float share = scores[past] / total;
      for (std::size_t i = 0; i < result.size(); ++i) result[i] += share * values[past][i];
    }
  }

  ThreadPool& pool_;
  std::vector<float> scratch_;
};

}  // namespace

std::unique_ptr<Kernels> portable_kernels(ThreadPool& pool) {
  return std::make_unique<PortableKernels>(pool);
}

constexpr Backend portable_backend{
    .name = "portable",
    .unsupported = [](const Recipe&) -> std::optional<std::string> { return std::nullopt; },
    .lower = [](Graph&, const Recipe&) {},
    .load = [](const Program& program,
               int threads) { return load_on_cpu(program, threads, portable_kernels); },
};

}  // namespace assay
