#include "assay/exporters/quantization/gptq/feedback_rounder.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace assay {
namespace {

/// The quietest first, since rounding starts from the last place. A turn is as loud as its loudest channel.
std::vector<int> order_of(const Matrix& hessian, int turn_width) {
  std::vector<int> order(hessian.rows());
  std::iota(order.begin(), order.end(), 0);
  std::vector<float> own(order.size());
  std::vector<float> loudest(order.size());
  for (const int channel : order) {
    own[channel] = hessian[channel][channel];
    loudest[channel / turn_width] = std::max(loudest[channel / turn_width], own[channel]);
  }
  std::ranges::sort(order, {}, [&](int channel) {
    return std::tuple(loudest[channel / turn_width], channel / turn_width, own[channel], channel);
  });
  return order;
}

/// Rounds some rows. The strip holds, at each place still free, how far the errors so far push its weights,
/// and at each other place its own errors.
class Rounding {
 public:
  Rounding(const Scheme& scheme, const Factor& factor, std::span<const float> weights, CodeRows& result)
      : scheme_(scheme),
        factor_(factor),
        weights_(weights),
        result_(result),
        columns_(factor.size()),
        rows_(weights.size() / columns_),
        groups_(scheme.groups(factor.size())),
        strip_(columns_) {
    if (scales_come_first()) {
      std::vector<float> importance(columns_);
      for (int place = 0; place < factor.size(); ++place)
        importance[factor.order()[place]] = factor.pivots()[place];
      round_rows(scheme, Algorithm::search, weights, importance, result);
    } else {
      result.codes.resize(weights.size());
      result.scales.resize(rows_ * groups_);
      result.offsets.resize(scheme.symmetric ? 0 : rows_ * groups_);
    }
  }

  /// `turns` has the place at which each starts, and then the end.
  void run(std::span<const int> turns) {
    if (turns.size() == 2)
      return scales_come_first() ? round_column(turns[0]) : round_turn(turns[0], turns[1]);
    const std::size_t middle = turns.size() / 2;
    run(turns.subspan(middle));
    factor_.subtract_upper(strip_, turns.front(), turns[middle], turns.back());
    run(turns.first(middle + 1));
  }

 private:
  bool scales_come_first() const { return FeedbackRounder::turn_width(scheme_) == 1; }
  std::size_t index(std::size_t row, int place) const { return row * columns_ + factor_.order()[place]; }
  float moved(std::size_t row, int place) const {
    return weights_[index(row, place)] + strip_[place].lanes[row];
  }
  std::size_t group_at(int place) const {
    return factor_.order()[place] / scheme_.group_width(factor_.size());
  }

  void settle(std::size_t row, int place, const GroupGrid& grid, std::uint8_t code) {
    strip_[place].lanes[row] = grid.value(code) - weights_[index(row, place)];
    result_.codes[index(row, place)] = code;
  }

  void round_column(int place) {
    const std::size_t group = group_at(place);
    for (std::size_t row = 0; row < rows_; ++row) {
      const GroupGrid grid = grid_of(scheme_, result_, row * groups_ + group);
      settle(row, place, grid, grid.nearest(moved(row, place)));
    }
  }

  void round_turn(int first, int end) {
    // Passes the pushes on within the group, which gives the values that its weights would best have.
    factor_.solve_upper(strip_, first, end);
    const std::size_t size = end - first;
    wanted_.resize(rows_ * size);
    for (std::size_t row = 0; row < rows_; ++row) {
      for (int place = first; place < end; ++place) wanted_[row * size + place - first] = moved(row, place);
    }
    const Matrix& shares = factor_.triangles();
    round_group(scheme_, wanted_, factor_.pivots().subspan(first, size),
                {shares[first] + first, shares.stride()}, rounded_);

    const std::size_t group = group_at(first);
    for (std::size_t row = 0; row < rows_; ++row) {
      const GroupGrid grid = grid_of(scheme_, rounded_, row);
      result_.scales[row * groups_ + group] = grid.scale;
      if (!scheme_.symmetric) result_.offsets[row * groups_ + group] = grid.offset;
      for (int place = first; place < end; ++place)
        settle(row, place, grid, rounded_.codes[row * size + place - first]);
    }
  }

  const Scheme& scheme_;
  const Factor& factor_;
  std::span<const float> weights_;
  CodeRows& result_;
  const std::size_t columns_, rows_, groups_;
  Strip strip_;
  std::vector<float> wanted_;
  CodeRows rounded_;
};

}  // namespace

FeedbackRounder::FeedbackRounder(const Matrix& hessian, std::span<const float> damping, int turn_width,
                                 ThreadPool& pool)
    : factor_(hessian, damping, order_of(hessian, turn_width), pool) {
  const std::span<const int> order = factor_.order();
  for (int place = 0; place < factor_.size(); ++place) {
    if (place == 0 || order[place] / turn_width != order[place - 1] / turn_width) turns_.push_back(place);
  }
  turns_.push_back(factor_.size());
}

void FeedbackRounder::round(const Scheme& scheme, std::span<const float> weights, CodeRows& result) const {
  Rounding(scheme, factor_, weights, result).run(turns_);
}

}  // namespace assay
