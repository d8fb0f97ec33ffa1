#include "assay/results/statistics/segmentation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "assay/results/statistics/summary.h"

namespace assay {
namespace {

// These were chosen on the tuning series of tests/benchmarks/change_points.py and on synthetic noise.

/// In deviations: how far from a level a value still supports it, and how far an outlier is.
constexpr double fit_radius = 3;
constexpr double outlier_distance = 4;
/// A segment costs this times log n, in squared deviations. The Bayesian information criterion gives 2.
constexpr double segment_cost = 2.5;
/// A shorter segment counts as a burst of outliers when the noise is judged.
constexpr std::size_t shortest_level = 10;

/// The lengths of the bursts of outliers.
std::vector<double> outlier_bursts(std::span<const double> values, std::span<const LevelSegment> segments,
                                   double deviation) {
  std::vector<double> bursts;
  double length = 0;
  double level = segments.front().level;
  for (std::size_t s = 0; s < segments.size(); ++s) {
    const bool is_last = s + 1 == segments.size();
    const std::size_t end = is_last ? values.size() : segments[s + 1].begin;
    if (is_last || end - segments[s].begin >= shortest_level) level = segments[s].level;
    for (std::size_t i = segments[s].begin; i < end; ++i) {
      if (std::abs(values[i] - level) > outlier_distance * deviation) {
        ++length;
      } else if (length > 0) {
        bursts.push_back(length);
        length = 0;
      }
    }
  }
  return bursts;
}

}  // namespace

// Dynamic programming over a grid of levels. A value adds nothing to the levels beyond its radius, and the
// best score only rises, so those levels can be brought up to date when a value next comes near. That makes
// the work per value constant.
std::vector<LevelSegment> propose_segments(std::span<const double> values, double deviation) {
  struct Path {
    double score = -std::numeric_limits<double>::infinity();
    std::size_t begin = 0;
  };
  const double spacing = deviation / 2;
  constexpr std::size_t levels_reached = 4 * fit_radius + 1;
  const double radius = fit_radius * deviation;
  const double cost = segment_cost * std::log(values.size()) / (fit_radius * fit_radius);
  const auto [least, most] = std::ranges::minmax(values);
  const double origin = least - radius;

  std::vector<Path> paths((most - least) / spacing + levels_reached + 1);  // The best that end at each level.
  std::vector<LevelSegment> last(values.size());                           // Of the best path to each value.
  double best = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Path fresh{i == 0 ? 0 : best - cost, i};
    if (i > 0) last[i] = last[i - 1];
    // Without branches, which noise would make unpredictable.
    const std::size_t first = (values[i] - least) / spacing;
    std::size_t leader = first;
    double leading = paths[first].score;
    for (std::size_t k = first; k < first + levels_reached; ++k) {
      Path& path = paths[k];
      path.begin = path.score < fresh.score ? fresh.begin : path.begin;
      path.score = std::max(path.score, fresh.score) + level_fit(values[i] - (origin + k * spacing), radius);
      leader = path.score > leading ? k : leader;
      leading = std::max(leading, path.score);
    }
    if (leading <= best) continue;
    best = leading;
    last[i] = {paths[leader].begin, origin + leader * spacing};
  }

  std::vector<LevelSegment> segments;
  for (std::size_t end = values.size(); end > 0; end = segments.back().begin)
    segments.push_back(last[end - 1]);
  std::ranges::reverse(segments);
  return segments;
}

double jump_deviation(std::span<const double> values, double least, std::size_t lag) {
  // Of the jumps between normal values, in deviations.
  constexpr double lower_quartile = 0.451;
  constexpr double mean_jump = 1.128;
  constexpr double largest_jump = 5;

  std::vector<double> jumps(values.size() - lag);
  for (std::size_t i = 0; i < jumps.size(); ++i) jumps[i] = std::abs(values[i + lag] - values[i]);
  // The quartile holds when most jumps are between two modes, but is rough; trimmed means refine it.
  double deviation = std::max(least, quantile_of(jumps, 0.25) / lower_quartile);
  for (int round = 0; round < 3; ++round) {
    double sum = 0;
    double count = 0;
    for (const double jump : jumps) {
      const bool usual = jump < largest_jump * deviation;
      sum += usual ? jump : 0;
      count += usual ? 1 : 0;
    }
    deviation = std::max(least, sum / count / mean_jump);
  }
  return deviation;
}

NoiseModel model_noise(std::span<const double> values, std::span<const LevelSegment> segments,
                       double deviation) {
  constexpr double rarest_outliers = 0.01;
  constexpr double imagined_lone_outliers = 3;  // So that one burst does not make bursts the rule.
  constexpr double correlation_error = 0.1;

  std::vector<double> bursts = outlier_bursts(values, segments, deviation);
  // The longest may be a regression that was soon reverted, which must not be evidence against itself.
  if (!bursts.empty()) *std::ranges::max_element(bursts) = 1;
  const double count = std::accumulate(bursts.begin(), bursts.end(), 0.0);
  const double outliers = std::max(rarest_outliers, count / values.size());
  // Wandering noise jumps further in three steps than in one.
  const double ratio = deviation / jump_deviation(values, deviation, 3);
  return {.deviation = deviation,
          .correlation = 1 - ratio * ratio - correlation_error,
          .outliers = outliers,
          .persistence = std::max(outliers, (count - bursts.size()) / (count + imagined_lone_outliers))};
}

}  // namespace assay
