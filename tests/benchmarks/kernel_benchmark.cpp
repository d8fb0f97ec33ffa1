// Linears of every bit width, group size and dtype, and attention over every cache, on the fast back ends.
// Names are linear/BACKEND/QMODE/GROUP/DTYPE/TOKENS and attention/KV/DTYPE/KV_HEADS/DEPTH/TOKENS.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <array>
#include <cstring>

#include "assay/backends/native/native.h"
#include "assay/backends/xnnpack/xnnpack.h"
#include "random_matrix.h"

namespace assay {
namespace {

constexpr int width = 2048;

// A pass over this much never finds it in cache, just as a model's layers do not.
constexpr std::size_t working_set = 192 << 20;

/// One matrix's bytes at many addresses, each the weights of its own tensor.
class Copies : public Weights {
 public:
  Copies(const RandomMatrix& matrix, std::size_t count) : memory_(count * matrix.bytes.size()) {
    for (std::size_t offset = 0; offset < memory_.size(); offset += matrix.bytes.size()) {
      std::memcpy(memory_.data() + offset, matrix.bytes.data(), matrix.bytes.size());
      tensors.emplace_back(matrix.tensor).offset = offset;
    }
  }

  const std::byte* data(const Tensor& tensor) const override { return memory_.data() + tensor.offset; }

  std::vector<Tensor> tensors;

 private:
  Mapping memory_;
};

void time_linear(benchmark::State& state, const Backend* backend, const Recipe& recipe, int tokens) {
  Graph graph{.tensors = {{"matrix", width, width, recipe.linear_scheme()}},
              .nodes = {{.op = Op::linear, .tensors = {0}}}};
  backend->lower(graph, recipe);
  const RandomMatrix matrix(width, width, graph.tensors[0].scheme, graph.tensors[0].layout);
  const Copies copies(matrix, tokens < 16 ? working_set / matrix.bytes.size() : 2);
  ThreadPool pool(0);
  const auto kernels = backend == &native_backend ? native_kernels(pool) : xnnpack_kernels(pool);
  std::vector<std::unique_ptr<Projection>> projections;
  projections.reserve(copies.tensors.size());
  for (const Tensor& tensor : copies.tensors)
    projections.push_back(kernels->prepare(std::array{&tensor}, copies));

  std::vector<float> x = gaussian(tokens * width + 64);
  std::vector<float> y(x.size());
  for (std::size_t i = 0; state.KeepRunning(); ++i) {
    projections[i % projections.size()]->run({x.data(), tokens, width},
                                             std::array{Rows{y.data(), tokens, width}});
  }
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(matrix.bytes.size()));
  state.SetItemsProcessed(state.iterations() * 2 * tokens * width * width);
}

void time_attention(benchmark::State& state, KvMode mode, DType type, int kv_heads, int depth, int tokens) {
  constexpr int head_dim = 64;
  const int kv_width = kv_heads * head_dim;
  std::vector<float> values = gaussian(static_cast<std::size_t>(tokens) * width);
  std::vector<float> y(values.size());
  const std::vector<float> scales(kv_width, 0.03F);
  const Rows kv{values.data(), tokens, kv_width};
  const std::size_t bytes = 2ULL * (depth + tokens) * kv_width * (mode == KvMode::cache ? size_of(type) : 1);

  std::vector<KvCache> caches;
  while (caches.size() < (tokens < 16 ? working_set / bytes : 1)) {
    KvCache& cache = caches.emplace_back(KvCache::Shape{kv_heads, head_dim, depth + tokens}, mode, type,
                                         scales.data(), scales.data());
    for (int i = 0; i < kv_heads * depth; ++i) cache.store(i / depth, i % depth, kv[0], kv[0]);
  }
  ThreadPool pool(0);
  const auto kernels = native_kernels(pool);
  for (std::size_t i = 0; state.KeepRunning(); ++i) {
    kernels->attention({values.data(), tokens, width}, kv, kv, caches[i % caches.size()], depth,
                       {y.data(), tokens, width});
  }
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(bytes));
  state.SetItemsProcessed(state.iterations() * 4 * width * tokens * (depth + (tokens + 1) / 2));
}

/// Setting up takes longer than timing, so the library is not left to search for a number of iterations.
template <class... Arguments>
void add(const std::string& name, int tokens, const Arguments&... arguments) {
  const int iterations = (name.starts_with("linear") ? 2400 : 400) / (tokens + 4) + 2;
  benchmark::RegisterBenchmark(name.c_str(), arguments..., tokens)
      ->Iterations(iterations)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

std::vector<Recipe> recipes() {
  std::vector<Recipe> all;
  for (const DType type : {DType::fp32, DType::fp16, DType::bf16}) {
    for (const char* qmode : {"none", "int8"})
      all.push_back({.qmode = qmode, .group_size = 0, .dtype = type});
  }
  for (const int group : {32, 64, 128, 256, 0}) {
    for (const char* qmode : {"8da4nl", "4w"}) all.push_back({.qmode = qmode, .group_size = group});
    for (int bits = 1; bits <= 8; ++bits) {
      all.push_back({.qmode = fmt::format("torchao:8da{}w", bits), .group_size = group});
      if (bits < 8) all.push_back({.qmode = fmt::format("torchao:fpa{}w", bits), .group_size = group});
    }
  }
  return all;
}

const bool registered = [] {
  for (const int tokens : {1, 7, 64, 2000}) {
    for (const Recipe& recipe : recipes()) {
      for (const Backend* backend : {&native_backend, &xnnpack_backend}) {
        if (backend->unsupported(recipe)) continue;
        add(fmt::format("linear/{}/{}/{}/{}/{}", backend->name, recipe.qmode,
                        recipe.group_size > 0 ? fmt::format("g{}", recipe.group_size) : "row",
                        name_of(recipe.dtype), tokens),
            tokens, time_linear, backend, recipe);
      }
    }
    for (const auto& [mode, type] : {std::pair{KvMode::cache, DType::fp32},
                                     {KvMode::cache, DType::fp16},
                                     {KvMode::cache, DType::bf16},
                                     {KvMode::int8, DType::fp32},
                                     {KvMode::int8_static, DType::fp32}}) {
      for (const int kv_heads : {8, 32}) {
        const int depth = tokens < 2000 ? 4096 : 0;
        add(fmt::format("attention/{}/{}/{}/{}/{}", name_of(mode), name_of(type), kv_heads, depth, tokens),
            tokens, time_attention, mode, type, kv_heads, depth);
      }
    }
  }
  return true;
}();

}  // namespace
}  // namespace assay
