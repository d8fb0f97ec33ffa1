#include "assay/backends/coreml/translation.h"

#include <algorithm>
#include <cmath>

#include "assay/backends/coreml/attention.h"
#include "assay/backends/coreml/builder.h"
#include "assay/runtime/program/layout.h"

namespace assay::mil {
namespace {

constexpr float least_half = 0x1p-24F;
constexpr float least_normal_half = 0x1p-14F;

int tokens_in_call(const Recipe& recipe) {
  return recipe.dynamic_shapes && recipe.max_seq_len > 1 ? flexible : recipe.max_seq_len;
}

/// For each token and each channel of a head.
struct Turns {
  Value cosines;
  Value sines;  ///< Negated in the head's first half.
};

class Translation {
 public:
  Translation(const Program& program, const Ios& ios, WeightFile& file)
      : program_(program),
        graph_(program.graph()),
        file_(file),
        b_(ios, program.recipe().max_seq_len),
        tokens_(b_.input("tokens", Element::int32, {tokens_in_call(program.recipe())})),
        attention_(b_, program.recipe(), tokens_) {}

  Function run(const Progress& progress) && {
    for (const Block& block : graph_.blocks) {
      if (&block == &graph_.blocks.back() && block.begin > 0) keep_wanted_rows(values_.back());
      for (int index = block.begin; index < block.end; ++index) {
        b_.name_after(graph_.nodes[index].name);
        values_.push_back(translate(graph_.nodes[index]));
      }
      if (progress) progress("package", static_cast<double>(block.end) / std::ssize(graph_.nodes));
    }
    b_.output("logits", values_.back(), Element::fp32);
    return std::move(b_).finish();
  }

 private:
  Value translate(const Node& node) {
    const auto rows = [&](int i) { return in_runs(node.inputs[i], graph_.nodes[node.inputs[i]].width); };
    const auto heads = [&](int i) { return in_heads(node.inputs[i], node.head_dim); };
    switch (node.op) {
      case Op::embedding:
        return b_.gather(weight(node.tensors[0]), tokens_, 0);
      case Op::rms_norm:
        return rms_norm(node);
      case Op::linear:
        return linear(node, rows(0));
      case Op::rope:
        return rope(heads(0), turns(node.tensors[0]));
      case Op::attention:
        return attention_.attend(heads(0), heads(1), heads(2));
      case Op::swiglu:
        return b_.mul(silu(rows(0)), rows(1));
      case Op::add:
        return b_.add(rows(0), rows(1));
      case Op::quantize:
        return quantize(values_[node.inputs[0]], node.grid);
    }
    throw std::logic_error("an operation has no translation");
  }

  /// Most callers want only the last token's logits, and the head is the largest matrix.
  void keep_wanted_rows(Value& rows) {
    if (tokens_.shape[0] != flexible) return;
    rows = b_.gather(rows, b_.input("logit_rows", Element::int32, {flexible}), 0);
  }

  Value in_heads(int node, int channels) {
    return b_.reshape(values_[node], {flexible, graph_.nodes[node].width / channels, channels});
  }

  Value in_runs(int node, int run) {
    return run == graph_.nodes[node].width ? b_.reshape(values_[node], {flexible, run}) : in_heads(node, run);
  }

  // The square of anything above 255 overflows fp16, and activations reach tens of thousands. So each run is
  // first divided by its largest magnitude, and epsilon by that squared, which leaves the result the same.
  Value rms_norm(const Node& node) {
    const Value gain = vector(node.tensors[0]);
    const Value x = in_runs(node.inputs[0], gain.shape[0]);
    const float root_epsilon = std::sqrt(node.epsilon);
    const Value largest = b_.reduce("reduce_max", b_.unary("abs", x));
    const Value divisor = b_.binary("maximum", largest, b_.half(std::max(root_epsilon, least_normal_half)));
    const Value small = b_.binary("real_div", x, divisor);
    const Value small_root = b_.binary("real_div", b_.half(root_epsilon), divisor);
    const Value mean_square = b_.reduce("reduce_mean", b_.mul(small, small));
    const Value factor = b_.rsqrt(b_.add(mean_square, b_.mul(small_root, small_root)), least_half);
    return b_.mul(b_.mul(small, factor), gain);
  }

  Value linear(const Node& node, const Value& x) {
    const Value matrix = weight(node.tensors[0]);
    return b_.linear(x, matrix, node.tensors.size() > 1 ? vector(node.tensors[1]) : zeros(node.width));
  }

  Value silu(const Value& x) { return b_.mul(x, b_.unary("sigmoid", x)); }

  Value rope(const Value& x, const Turns& turns) {
    const int pairs = x.shape[2] / 2;
    const Value size = b_.integers({-1, -1, pairs});
    const auto half_from = [&](int channel) {
      return b_.slice(x, b_.integers({0, 0, channel}), size, {x.shape[0], x.shape[1], pairs});
    };
    const Value crossed = b_.mul(b_.concat({half_from(pairs), half_from(0)}, 2), turns.sines);
    return b_.add(b_.mul(x, turns.cosines), crossed);
  }

  /// From tables, because fp16 could not hold the angle of a late position.
  const Turns& turns(int index) {
    if (const auto known = turns_.find(index); known != turns_.end()) return known->second;
    const Tensor& tensor = graph_.tensors[index];
    const int pairs = tensor.columns;
    std::vector<float> frequencies(pairs);
    read_row(tensor, program_.data(tensor), 0, frequencies);

    const auto table = [&](double (*wave)(double), float first_sign) {
      const Shape shape{program_.recipe().max_context, 1, 2 * pairs};
      const Constant blob = file_.write_floats(shape, [&](int position, std::span<float> row) {
        for (int i = 0; i < pairs; ++i) {
          row[pairs + i] = static_cast<float>(wave(static_cast<double>(position) * frequencies[i]));
          row[i] = first_sign * row[pairs + i];
        }
      });
      return b_.gather(b_.constant(blob), attention_.positions(), 0);
    };
    return turns_[index] = {table([](double angle) { return std::cos(angle); }, 1),
                            table([](double angle) { return std::sin(angle); }, -1)};
  }

  Value quantize(const Value& x, const Grid& grid) {
    const bool is_signed = program_.recipe().option("coreml_activations") == "int8";
    return b_.round_to_codes(x, grid.scale,
                             is_signed ? byte_constant(Element::int8, grid.zero_point - 128)
                                       : byte_constant(Element::uint8, grid.zero_point));
  }

  /// A tied table is one value for both of its jobs.
  Value weight(int index) {
    const Tensor& tensor = graph_.tensors[index];
    const auto [entry, is_new] = matrices_.try_emplace(index);
    if (!is_new) return entry->second;
    if (!tensor.scheme.quantized())
      return entry->second = b_.constant(file_.write_floats({tensor.rows, tensor.columns}, tensor, program_));
    const auto [codes, scales] = file_.write_codes(tensor, program_);
    return entry->second = b_.expand(codes, scales);
  }

  Value vector(int index) {
    const Tensor& tensor = graph_.tensors[index];
    return b_.constant(file_.write_floats({tensor.columns}, tensor, program_));
  }

  Value zeros(int size) {
    const auto [entry, is_new] = zeros_.try_emplace(size);
    if (is_new) {
      entry->second = b_.constant(
          file_.write_floats({size}, [](int, std::span<float> row) { std::ranges::fill(row, 0.0F); }));
    }
    return entry->second;
  }

  const Program& program_;
  const Graph& graph_;
  WeightFile& file_;
  Builder b_;
  Value tokens_;
  Attention attention_;
  std::vector<Value> values_;  ///< By node: [tokens, width] or [tokens, heads, channels].
  std::map<int, Value> matrices_;
  std::map<int, Value> zeros_;
  std::map<int, Turns> turns_;
};

}  // namespace

Function translate(const Program& program, const Ios& ios, WeightFile& weights, const Progress& progress) {
  return Translation(program, ios, weights).run(progress);
}

}  // namespace assay::mil
