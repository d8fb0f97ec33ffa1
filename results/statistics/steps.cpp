#include "assay/results/statistics/steps.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "assay/results/statistics/segmentation.h"
#include "assay/results/statistics/summary.h"

namespace assay {
namespace {

using Values = std::span<const double>;

// These were chosen on the tuning series of tests/benchmarks/change_points.py and on synthetic noise.

/// How many values on each side of a cut judge it, at most and at least.
constexpr std::size_t longest_side = 100;
constexpr std::size_t shortest_side = 3;
/// Sides that do not overlap and are this many deviations apart need no further test.
constexpr double obvious_shift = 10;
constexpr double most_correlation = 0.7;
/// Evidence is in units of -2 log p. A longer series has more places for a false step.
double evidence_needed(std::size_t values) { return 8 + 2.5 * std::log(values); }

/// Turns ratios into differences. For a series that is not all positive, it is linear near zero.
class LogScale {
 public:
  explicit LogScale(Values values) {
    if (std::ranges::min(values) > 0) return;
    std::vector<double> sizes;
    for (const double value : values) {
      if (value != 0) sizes.push_back(std::abs(value));
    }
    unit_ = sizes.empty() ? 1 : quantile_of(sizes, 0.5);
  }

  double to(double value) const {
    return unit_ == 0 ? std::log(value) : std::asinh(std::clamp(value / unit_, -1e300, 1e300));
  }
  double from(double x) const { return unit_ == 0 ? std::exp(x) : std::sinh(x) * unit_; }

 private:
  double unit_ = 0;
};

/// The values round a cut.
struct Sides {
  Values both;
  std::size_t cut;

  Values left() const { return both.first(cut); }
  Values right() const { return both.subspan(cut); }
};

struct Levels {
  double left;
  double right;
};

/// The levels differ by the median of the differences between the sides (Hodges and Lehmann). Unlike the
/// difference of the medians, that stays small when two modes merely trade a few values.
Levels levels_of(const Sides& sides) {
  const Values left = sides.left();
  const Values right = sides.right();
  constexpr std::size_t enough_pairs = 500;
  const std::size_t stride = 1 + left.size() * right.size() / enough_pairs;
  std::vector<double> differences;
  differences.reserve(enough_pairs + left.size());
  for (std::size_t i = 0; i < left.size(); ++i) {
    for (std::size_t j = i % stride; j < right.size(); j += stride) differences.push_back(right[j] - left[i]);
  }
  const double shift = quantile_of(std::move(differences), 0.5);
  const Values longer = left.size() >= right.size() ? left : right;
  const double level = quantile_of({longer.begin(), longer.end()}, 0.5);
  return left.size() >= right.size() ? Levels{level, level + shift} : Levels{level - shift, level};
}

/// For each value, how much better it fits the right level than the left. Outliers lean to neither.
std::vector<double> leanings(const Sides& sides, const Levels& levels, double deviation) {
  std::vector<double> distances;
  distances.reserve(sides.both.size());
  for (const double value : sides.left()) distances.push_back(std::abs(value - levels.left));
  for (const double value : sides.right()) distances.push_back(std::abs(value - levels.right));
  // 35% of normal values are within 0.454 deviations; a higher share could reach into a second mode.
  const double radius = 3 * std::max(deviation, quantile_of(std::move(distances), 0.35) / 0.454);
  std::vector<double> leaning;
  leaning.reserve(sides.both.size());
  for (const double value : sides.both) {
    leaning.push_back(level_fit(value - levels.right, radius) - level_fit(value - levels.left, radius));
  }
  return leaning;
}

/// The likelihood ratio of two means against one, discounted for correlation between neighbours.
double evidence_of_shift(const Sides& leaning, double least_correlation) {
  const double count = leaning.both.size();
  const Levels means{mean_of(leaning.left()), mean_of(leaning.right())};
  double squares = 1e-9;
  double products = 0;
  double previous = 0;
  for (std::size_t i = 0; i < leaning.both.size(); ++i) {
    const double residual = leaning.both[i] - (i < leaning.cut ? means.left : means.right);
    squares += residual * residual;
    products += residual * previous;
    previous = residual;
  }
  // Fitting two means lowers the residuals' correlation by about 2 / count.
  const double correlation =
      std::clamp(std::max(least_correlation, products / squares + 2 / count), 0.0, most_correlation);
  const double shift = std::max(0.0, means.right - means.left);
  const double explained = shift * shift * leaning.cut * (count - leaning.cut) / count;
  return (count - 2.5) * std::log1p(explained / squares * (1 - correlation) / (1 + correlation));
}

/// How unlikely it is that the shorter side is only a burst of outliers.
double evidence_of_lasting(const Sides& sides, const NoiseModel& noise) {
  const std::size_t length = std::min(sides.left().size(), sides.right().size());
  if (length < shortest_side) return 0;
  return -2 * (std::log(noise.outliers) + (length - 1) * std::log(noise.persistence));
}

bool is_obvious(const Sides& sides, const Levels& levels, double deviation) {
  constexpr std::size_t enough_to_know_the_noise = 8;
  const auto left = std::ranges::minmax(sides.left());
  const auto right = std::ranges::minmax(sides.right());
  return sides.both.size() >= enough_to_know_the_noise && (left.max < right.min || right.max < left.min) &&
         std::abs(levels.right - levels.left) > obvious_shift * deviation;
}

/// The cut that leaves the most leaning on its own side; of equals, the given one or the nearest before it.
std::size_t best_cut(const Sides& leaning) {
  std::size_t best = leaning.cut;
  double sum = 0;
  double lowest = INFINITY;
  for (std::size_t cut = 1; cut < leaning.both.size(); ++cut) {
    sum += leaning.both[cut - 1];
    if (sum > lowest || (sum == lowest && cut > leaning.cut)) continue;
    lowest = sum;
    best = cut;
  }
  return best;
}

/// Tests each proposed cut against its neighbours, and drops the weakest until all that remain convince.
class StepFinder {
 public:
  StepFinder(Values values, const Metric& metric) : metric_(metric), scale_(values) {
    logs_.reserve(values.size());
    for (const double value : values) logs_.push_back(scale_.to(value));
    // Finer levels than this would be under the floor anyway, and would only enlarge the grid.
    const double deviation = jump_deviation(logs_, std::max(metric.floor / 8, 5e-4));
    const std::vector<LevelSegment> segments = propose_segments(logs_, deviation);
    noise_ = model_noise(logs_, segments, deviation);
    for (const LevelSegment& segment : segments) cuts_[segment.begin] = {};
    cuts_[logs_.size()] = {};
    for (const LevelSegment& segment : segments) judge(segment.begin);
  }

  std::vector<LevelStep> steps() {
    while (!by_evidence_.empty() && by_evidence_.begin()->first < evidence_needed(logs_.size())) {
      const auto next = remove(by_evidence_.begin()->second);
      for (const std::size_t neighbour : {std::prev(next)->first, next->first}) judge(neighbour);
    }
    std::vector<LevelStep> steps;
    for (const auto& [index, cut] : cuts_) {
      if (!is_end(index)) steps.push_back(cut.step);
    }
    return steps;
  }

 private:
  struct Cut {
    LevelStep step;
    double evidence = 0;
    std::size_t better_index = 0;
  };
  using Cuts = std::map<std::size_t, Cut>;

  bool is_end(std::size_t index) const { return index == 0 || index == logs_.size(); }

  Cuts::iterator remove(std::size_t index) {
    const auto cut = cuts_.find(index);
    by_evidence_.erase({cut->second.evidence, index});
    return cuts_.erase(cut);
  }

  /// Weighs a cut between its present neighbours, moving it if that makes it stronger.
  void judge(std::size_t index) {
    if (is_end(index)) return;
    const auto next = remove(index);
    const std::size_t begin = std::prev(next)->first;
    Cut cut = examine(begin, index, next->first);
    if (cut.better_index != index) {
      const Cut moved = examine(begin, cut.better_index, next->first);
      if (moved.evidence > cut.evidence) cut = moved;
    }
    cuts_[cut.step.index] = cut;
    by_evidence_.emplace(cut.evidence, cut.step.index);
  }

  Cut examine(std::size_t begin, std::size_t index, std::size_t end) const {
    begin = index - std::min(index - begin, longest_side);
    end = std::min(end, index + longest_side);
    const Sides sides{Values(logs_).subspan(begin, end - begin), index - begin};
    const Levels levels = levels_of(sides);
    const double deviation = jump_deviation(sides.both, noise_.deviation);
    const std::vector<double> leaning = leanings(sides, levels, deviation);

    Cut cut{.step = {index, scale_.from(levels.left), scale_.from(levels.right)},
            .evidence = evidence_of_lasting(sides, noise_),
            .better_index = begin + best_cut({leaning, sides.cut})};
    if (!is_obvious(sides, levels, deviation)) {
      cut.evidence = std::min(cut.evidence, evidence_of_shift({leaning, sides.cut}, noise_.correlation));
    }
    // Under the floor a cut must go, but the weakest first, so that small steps can add up to one that
    // counts.
    if (!metric_.differs(cut.step.before, cut.step.after)) {
      cut.evidence = std::min(cut.evidence, 5 + std::tanh(cut.evidence / 1000));
    }
    return cut;
  }

  const Metric& metric_;
  LogScale scale_;
  std::vector<double> logs_;
  NoiseModel noise_;
  Cuts cuts_;  ///< By index, with both ends of the series.
  std::set<std::pair<double, std::size_t>> by_evidence_;
};

/// Each value is held against the last reported level, so drift is reported once it adds up.
std::vector<LevelStep> exact_steps(Values values, const Metric& metric) {
  std::vector<LevelStep> steps;
  for (std::size_t i = 1; i < values.size(); ++i) {
    const double level = steps.empty() ? values.front() : steps.back().after;
    if (metric.differs(level, values[i])) steps.push_back({i, level, values[i]});
  }
  return steps;
}

}  // namespace

std::vector<LevelStep> find_steps(Values values, const Metric& metric) {
  if (metric.deterministic) return exact_steps(values, metric);
  if (values.size() < 2 * shortest_side) return {};
  return StepFinder(values, metric).steps();
}

}  // namespace assay
