#include "assay/backends/vulkan/run/self_test.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "assay/backends/vulkan/run/gpu_engine.h"
#include "assay/runtime/program/layout.h"

namespace assay::vulkan {
namespace {

constexpr int most_rows = 32;

// Of the product of two rows' lengths. Rounding stays far below it, even in fp16.
constexpr double tolerance = 2e-3;

/// A tied table and head: the logits are the products of the matrix's rows with each other.
Graph row_products(const Tensor& matrix) {
  return {.tensors = {matrix},
          .nodes = {{Op::embedding, "rows", matrix.columns, {}, {0}},
                    {Op::linear, "products", matrix.rows, {0}, {0}}},
          .blocks = {{"all", 0, 2}}};
}

void test_matrix(Tensor matrix, const Weights& weights, const Limits& limits) {
  const int rows = matrix.rows = std::min(matrix.rows, most_rows);
  std::vector<float> floats(matrix.elements());
  const Rows expected{floats.data(), rows, matrix.columns};
  for (int row = 0; row < rows; ++row) read_row(matrix, weights.data(matrix), row, expected[row]);
  const auto dot = [&](int a, int b) {
    return std::inner_product(expected[a].begin(), expected[a].end(), expected[b].begin(), 0.0);
  };

  const Graph graph = row_products(matrix);
  GpuEngine engine(graph, weights, rows, limits);
  for (const int count : {rows, 1}) {
    std::vector<Token> ids(count);
    std::iota(ids.begin(), ids.end(), 0);
    std::vector<float> products(ids.size() * rows);
    engine.forward(ids, 0, {products.data(), count, rows});
    for (int i = 0; i < count * rows; ++i) {
      const int a = i / rows;
      const int b = i % rows;
      const double allowed = tolerance * std::sqrt(dot(a, a) * dot(b, b)) + 1e-6;
      // Weights that are not finite are the program's fault.
      if (!std::isfinite(allowed) || std::abs(products[i] - dot(a, b)) <= allowed) continue;
      throw std::runtime_error(
          fmt::format("{} failed its self-test on '{}' ({}): it gave {:g} for {:g}; update its driver",
                      Device::get().gpu().properties.deviceName, matrix.name, describe(matrix.scheme),
                      products[i], dot(a, b)));
    }
  }
}

}  // namespace

void self_test(const Graph& graph, const Weights& weights, const Limits& limits) {
  std::vector<Scheme> tested;
  for (const Node& node : graph.nodes) {
    if (node.op != Op::linear) continue;
    const Tensor& matrix = graph.tensors[node.tensors[0]];
    if (std::ranges::count(tested, matrix.scheme) > 0) continue;
    tested.push_back(matrix.scheme);
    test_matrix(matrix, weights, limits);
  }
}

}  // namespace assay::vulkan
