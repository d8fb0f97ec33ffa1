#include <fmt/core.h>
#include <xnnpack.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <new>
#include <stdexcept>
#include <utility>
#include <vector>

#include "assay/backends/cpu/vector_kernels.h"
#include "assay/backends/xnnpack/xnnpack.h"
#include "assay/runtime/error.h"
#include "assay/runtime/program/layout.h"

namespace assay {
namespace {

void check(xnn_status status) {
  if (status == xnn_status_out_of_memory) throw std::bad_alloc();
  if (status != xnn_status_success) {
    throw std::runtime_error(fmt::format("XNNPACK failed with status {}", static_cast<int>(status)));
  }
}

struct DeleteOperator {
  void operator()(xnn_operator_t op) const { xnn_delete_operator(op); }
};
using Operator = std::unique_ptr<xnn_operator, DeleteOperator>;

/// Blockwise kernels take whole groups, so a short last one is padded with zero weights.
int padded_columns(const Tensor& matrix) {
  const Scheme& scheme = matrix.scheme;
  return scheme.groups(matrix.columns) * scheme.group_width(matrix.columns);
}

/// Some rows of a matrix as XNNPACK takes them: int8, or nibbles with a zero point of 8.
struct IntegerRows {
  IntegerRows(const Tensor& matrix, const std::byte* data, int first, int count, bool nibbles) {
    const std::size_t columns = padded_columns(matrix);
    const auto shift = static_cast<std::uint8_t>((nibbles ? 8 : 0) + matrix.scheme.level(0));
    codes.resize(count * (nibbles ? columns / 2 : columns) + XNN_EXTRA_BYTES);
    CodeRows row;
    for (std::size_t i = 0; i < static_cast<std::size_t>(count); ++i) {
      read_codes(matrix, data, first + static_cast<int>(i), row);
      scales.insert(scales.end(), row.scales.begin(), row.scales.end());
      row.codes.resize(columns, matrix.scheme.zero_code());
      const std::uint8_t* from = row.codes.data();
      std::uint8_t* to = &codes[i * (nibbles ? columns / 2 : columns)];
      if (nibbles) {
        for (std::size_t j = 0; j < columns / 2; ++j)
          to[j] = (from[2 * j] + shift) | (from[2 * j + 1] + shift) << 4;
      } else {
        for (std::size_t j = 0; j < columns; ++j) to[j] = from[j] + shift;
      }
    }
  }

  const std::int8_t* int8() const { return reinterpret_cast<const std::int8_t*>(codes.data()); }

  std::vector<std::uint8_t> codes;
  std::vector<float> scales;
};

/// An input in the forms that the kernels take.
struct Input {
  Rows floats;
  const std::int8_t* quantized = nullptr;
  const xnn_quantization_params* parameters = nullptr;
};

/// One operator for some rows of a matrix. Our pool runs the shards, each on one thread: a second pool inside
/// XNNPACK would spin against ours, and a shard's weights stay in cache while all the tokens pass over them.
class Shard {
 public:
  Shard(std::size_t matrix, int first, int count) : matrix_(matrix), first_(first), count_(count) {}

  std::size_t matrix() const { return matrix_; }

  void create(const Tensor& matrix, const std::byte* data) {
    xnn_operator_t op = nullptr;
    const xnn_status made = xnnpack_has_kernel(matrix.scheme) ? create_quantized(matrix, data, &op)
                                                              : create_float(matrix, data, &op);
    if (made == xnn_status_invalid_parameter)
      throw InputError("tensor '{}' is damaged: XNNPACK refuses its scales; export it again", matrix.name);
    check(made);
    op_.reset(op);
  }

  void run(const Input& input, Rows output) {
    if (std::exchange(tokens_, output.count) != output.count)
      check(reshape_(op_.get(), output.count, nullptr));
    float* y = output.data + first_;
    check(setup_float_ != nullptr ? setup_float_(op_.get(), input.floats.data, y)
                                  : setup_int8_(op_.get(), input.quantized, y, input.parameters));
    check(xnn_run_operator(op_.get(), nullptr));
  }

 private:
  xnn_status create_float(const Tensor& matrix, const std::byte* data, xnn_operator_t* op) {
    std::vector<float> weights(static_cast<std::size_t>(count_) * matrix.columns + XNN_EXTRA_BYTES);
    const Rows rows{weights.data(), count_, matrix.columns};
    for (int i = 0; i < count_; ++i) read_row(matrix, data, first_ + i, rows[i]);
    reshape_ = xnn_reshape_fully_connected_nc_f32;
    setup_float_ = xnn_setup_fully_connected_nc_f32;
    return xnn_create_fully_connected_nc_f32(matrix.columns, count_, matrix.columns, matrix.rows,
                                             weights.data(), nullptr, -INFINITY, INFINITY, 0, nullptr,
                                             nullptr, op);
  }

  xnn_status create_quantized(const Tensor& matrix, const std::byte* data, xnn_operator_t* op) {
    const Scheme& scheme = matrix.scheme;
    const std::size_t columns = padded_columns(matrix);
    const bool nibbles = scheme.bits <= 4 && columns % 2 == 0;
    const IntegerRows rows(matrix, data, first_, count_, nibbles);
    const auto create = [&](auto function, auto... weights) {
      return function(columns, count_, columns, matrix.rows, weights..., nullptr, -INFINITY, INFINITY, 0,
                      nullptr, nullptr, op);
    };

    if (scheme.group > 0) {
      std::vector<std::uint16_t> scales(rows.scales.size());
      narrow(DType::bf16, rows.scales, reinterpret_cast<std::byte*>(scales.data()));
      reshape_ = xnn_reshape_fully_connected_nc_qd8_f32_qb4w;
      setup_int8_ = xnn_setup_fully_connected_nc_qd8_f32_qb4w;
      return create(xnn_create_fully_connected_nc_qd8_f32_qb4w, scheme.group, 8, scales.data(),
                    rows.codes.data());
    }
    if (scheme.activation_bits > 0) {
      reshape_ =
          nibbles ? xnn_reshape_fully_connected_nc_qd8_f32_qc4w : xnn_reshape_fully_connected_nc_qd8_f32_qc8w;
      setup_int8_ =
          nibbles ? xnn_setup_fully_connected_nc_qd8_f32_qc4w : xnn_setup_fully_connected_nc_qd8_f32_qc8w;
      return nibbles ? create(xnn_create_fully_connected_nc_qd8_f32_qc4w, 8, rows.scales.data(),
                              rows.codes.data())
                     : create(xnn_create_fully_connected_nc_qd8_f32_qc8w, rows.scales.data(), rows.int8());
    }
    reshape_ = nibbles ? xnn_reshape_fully_connected_nc_f32_qc4w : xnn_reshape_fully_connected_nc_f32_qc8w;
    setup_float_ = nibbles ? xnn_setup_fully_connected_nc_f32_qc4w : xnn_setup_fully_connected_nc_f32_qc8w;
    return nibbles ? create(xnn_create_fully_connected_nc_f32_qc4w, 8, rows.scales.data(), rows.codes.data())
                   : create(xnn_create_fully_connected_nc_f32_qc8w, rows.scales.data(), rows.int8());
  }

  std::size_t matrix_;
  int first_;
  int count_;
  int tokens_ = 0;
  Operator op_;
  decltype(&xnn_reshape_fully_connected_nc_f32) reshape_ = nullptr;
  decltype(&xnn_setup_fully_connected_nc_f32) setup_float_ = nullptr;
  decltype(&xnn_setup_fully_connected_nc_qd8_f32_qc8w) setup_int8_ = nullptr;
};

/// XNNPACK's own quantization of each token to int8.
class InputQuantizer {
 public:
  explicit InputQuantizer(ThreadPool& pool) : pool_(pool) {
    for (int thread = 0; thread < pool.threads(); ++thread) {
      xnn_operator_t op = nullptr;
      check(xnn_create_convert_nc_f32_qd8(0, &op));
      converters_.emplace_back(op);
    }
  }

  /// Rows are `stride` apart. What pads them meets only zero weights.
  Input quantize(Rows x, std::size_t stride) {
    auto* codes = codes_.reserve<std::int8_t>(x.count * stride);
    auto* parameters = parameters_.reserve<xnn_quantization_params>(x.count + XNN_EXTRA_QUANTIZATION_PARAMS);
    for_each_row(pool_, x, [&](int row, int thread) {
      // The operator writes past the row's own parameters, which would race with the next rows'.
      std::array<xnn_quantization_params, 1 + XNN_EXTRA_QUANTIZATION_PARAMS> own{};
      xnn_operator_t op = converters_[thread].get();
      check(xnn_reshape_convert_nc_f32_qd8(op, 1, x.width, x.width, stride, nullptr));
      check(xnn_setup_convert_nc_f32_qd8(op, x[row].data(), codes + row * stride, own.data()));
      check(xnn_run_operator(op, nullptr));
      parameters[row] = own[0];
    });
    std::fill_n(parameters + x.count, XNN_EXTRA_QUANTIZATION_PARAMS, parameters[x.count - 1]);
    return {x, codes, parameters};
  }

 private:
  ThreadPool& pool_;
  std::vector<Operator> converters_;  ///< By thread.
  Workspace codes_;
  Workspace parameters_;
};

class XnnpackProjection : public Projection {
 public:
  XnnpackProjection(std::span<const Tensor* const> matrices, const Weights& weights, ThreadPool& pool,
                    InputQuantizer& quantizer)
      : first_(*matrices[0]), pool_(pool), quantizer_(quantizer) {
    std::vector<const std::byte*> data;
    for (const Tensor* matrix : matrices) {
      const int step = shard_rows(*matrix);
      for (int first = 0; first < matrix->rows; first += step) {
        shards_.emplace_back(data.size(), first, std::min(step, matrix->rows - first));
      }
      data.push_back(weights.data(*matrix));
    }
    for_each_shard([&](Shard& shard) { shard.create(*matrices[shard.matrix()], data[shard.matrix()]); });
    for (const Tensor* matrix : matrices) weights.release(*matrix);
  }

  void run(Rows x, std::span<const Rows> outputs) override {
    const bool takes_int8 = xnnpack_has_kernel(first_.scheme) && first_.scheme.activation_bits > 0;
    const Input input = takes_int8 ? quantizer_.quantize(x, padded_columns(first_)) : Input{x};
    for_each_shard([&](Shard& shard) { shard.run(input, outputs[shard.matrix()]); });
  }

 private:
  /// Few enough rows to fit a level-2 cache and to give each thread several shards, in whole kernel tiles.
  int shard_rows(const Tensor& matrix) const {
    constexpr int shard_bytes = 192 << 10;
    constexpr int tile_rows = 32;
    const int bits = xnnpack_has_kernel(matrix.scheme) ? std::max(matrix.scheme.bits, 4) : 32;
    const int rows = std::min(8 * shard_bytes / bits / matrix.columns, matrix.rows / (4 * pool_.threads()));
    return std::max(rows / tile_rows, 1) * tile_rows;
  }

  template <class Body>
  void for_each_shard(const Body& body) {
    pool_.for_each(static_cast<int>(shards_.size()), [&](int task, int) { body(shards_[task]); });
  }

  const Tensor& first_;
  ThreadPool& pool_;
  InputQuantizer& quantizer_;
  std::vector<Shard> shards_;
};

class XnnpackKernels : public VectorKernels {
 public:
  explicit XnnpackKernels(ThreadPool& pool) : VectorKernels(pool, chosen_isa()), quantizer_(pool) {}

  std::unique_ptr<Projection> prepare(std::span<const Tensor* const> matrices,
                                      const Weights& weights) override {
    return std::make_unique<XnnpackProjection>(matrices, weights, pool(), quantizer_);
  }

 private:
  InputQuantizer quantizer_;
};

}  // namespace

constexpr MakeKernels xnnpack_kernels = [](ThreadPool& pool) -> std::unique_ptr<Kernels> {
  check(xnn_initialize(nullptr));
  return std::make_unique<XnnpackKernels>(pool);
};

}  // namespace assay
