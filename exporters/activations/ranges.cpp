#include "assay/exporters/activations/ranges.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "assay/exporters/model/decoder.h"
#include "assay/exporters/streamed_head.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

constexpr double percentile_tail = 1e-5;

// The head costs as much as many layers, and the logits have room to spare in 16 bits. So it is run for one
// position in this many, the first among them, and for at most so many tokens.
constexpr int logit_stride = 16;
constexpr std::size_t most_logit_tokens = 512;

struct RowSummary {
  Range range;
  float squares;
};

RowSummary summarize(std::span<const float> row) {
  using Four [[gnu::vector_size(16)]] = float;
  Four low{};
  Four high{};
  Four squares{};
  const auto add = [&](std::size_t first, std::size_t count) {
    Four x{};
    std::memcpy(&x, &row[first], count * sizeof(float));
    low = x < low ? x : low;
    high = x > high ? x : high;
    squares += x * x;
  };
  std::size_t first = 0;
  for (; first + 4 <= row.size(); first += 4) add(first, 4);
  if (first < row.size()) add(first, row.size() - first);
  return {{std::min({low[0], low[1], low[2], low[3]}), std::max({high[0], high[1], high[2], high[3]})},
          squares[0] + squares[1] + squares[2] + squares[3]};
}

}  // namespace

void RangeObserver::Value::see(std::span<const float> row) {
  const auto [range, squares] = summarize(row);
  seen = {std::min(seen.low, range.low), std::max(seen.high, range.high)};
  log_sizes += std::log(std::max(squares / static_cast<float>(row.size()), 1e-30F)) / 2;
  ++tokens;
  if (counted) histogram.add(row);
}

RangeObserver::RangeObserver(const Checkpoint& checkpoint, const Recipe& recipe)
    : checkpoint_(checkpoint),
      graph_(build_decoder(checkpoint.config())),
      observer_(recipe.option("observer")),
      values_(graph_.nodes.size()) {
  if (observer_ == "minmax") return;
  for (int index = 0; index < graph_.blocks.back().begin; ++index) {
    const Node& node = graph_.nodes[index];
    if (node.op == Op::attention) values_[node.inputs[1]].counted = values_[node.inputs[2]].counted = true;
    if (node.op == Op::linear && recipe.static_bits() == 8)
      values_[node.inputs[0]].counted = values_[index].counted = true;
  }
}

void RangeObserver::see(int position, int node, Rows value) {
  const bool feeds_head = node == graph_.nodes.back().inputs[0];
  for (int row = 0; row < value.count; ++row) {
    if (graph_.nodes[node].op == Op::rope) {
      see_rope(values_[node], value[row], graph_.nodes[node].head_dim);
    } else {
      values_[node].see(value[row]);
    }
    if (feeds_head && (position + row) % logit_stride == 0 &&
        head_inputs_.size() < most_logit_tokens * value.width) {
      head_inputs_.insert(head_inputs_.end(), value[row].begin(), value[row].end());
    }
  }
}

// Later positions turn a pair further than calibration saw, so it counts as its whole length either way.
void RangeObserver::see_rope(Value& value, std::span<const float> row, int head_dim) {
  const int pairs = head_dim / 2;
  lengths_.resize(row.size());
  for (std::size_t start = 0; start < row.size(); start += head_dim) {
    float squares = 0;
    for (std::size_t i = start; i < start + pairs; ++i) {
      const float square = row[i] * row[i] + row[i + pairs] * row[i + pairs];
      squares += square;
      lengths_[i] = std::sqrt(square);
      lengths_[i + pairs] = -lengths_[i];
    }
    value.longest_head = std::max(value.longest_head, std::sqrt(squares));
  }
  value.see(lengths_);
}

Ranges RangeObserver::ranges(int threads) const {
  Ranges ranges;
  for (std::size_t i = 0; i + 1 < values_.size(); ++i)
    ranges[graph_.nodes[i].name] = range_of(graph_.nodes[i], values_[i]);
  ranges[graph_.nodes.back().name] = range_of(graph_.nodes.back(), logits(threads));
  return ranges;
}

ValueRange RangeObserver::range_of(const Node& node, const Value& value) const {
  if (value.tokens == 0) throw InputError("calibration: '{}' was never observed", node.name);
  if (!std::isfinite(value.log_sizes)) throw InputError("calibration: '{}' is not finite", node.name);
  return {.seen = value.seen,
          .kept = observer_ == "percentile" ? value.histogram.without_tails(value.seen, percentile_tail)
                                            : value.histogram.least_error(value.seen, 255),
          .usual_size = static_cast<float>(std::exp(value.log_sizes / value.tokens)),
          .longest_head = value.longest_head};
}

RangeObserver::Value RangeObserver::logits(int threads) const {
  Value value;
  stream_head(checkpoint_, head_inputs_, threads, [&](Token, Rows logits) {
    for (int row = 0; row < logits.count; ++row) value.see(logits[row]);
  });
  return value;
}

}  // namespace assay
