#include "assay/exporters/activations/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace assay {
namespace {

constexpr int dropped_bits = 19;

/// The bins of one sign, from zero outwards. The positive ones come first.
constexpr std::size_t side_bins = std::size_t{1} << (31 - dropped_bits);
using Side = std::span<const std::uint64_t>;

/// The least magnitude in a bin.
float start_of(std::size_t bin) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bin << dropped_bits));
}

float edge_without(Side side, float reach, double most_left_out) {
  std::size_t end = side.size();
  for (double left_out = 0; end > 0; --end) {
    left_out += static_cast<double>(side[end - 1]);
    if (left_out > most_left_out) break;
  }
  return std::min(reach, start_of(end));
}

struct Edge {
  float magnitude;
  double clipping;  ///< The squared error of the values beyond it.
};

std::vector<Edge> candidate_edges(Side side, float reach) {
  constexpr int candidates = 64;
  std::vector<Edge> edges;
  for (int i = candidates; i > 0; --i) edges.push_back({reach * static_cast<float>(i) / candidates, 0});
  for (std::size_t bin = 0; bin < side.size(); ++bin) {
    if (side[bin] == 0) continue;
    const float value = std::min(reach, std::midpoint(start_of(bin), start_of(bin + 1)));
    for (Edge& edge : edges) {
      const double excess = std::max(value - edge.magnitude, 0.0F);
      edge.clipping += static_cast<double>(side[bin]) * excess * excess;
    }
  }
  return edges;
}

double total_of(Side counts) { return std::accumulate(counts.begin(), counts.end(), 0.0); }

}  // namespace

void Histogram::add(std::span<const float> values) {
  counts_.resize(2 * side_bins);
  std::uint64_t* counts = counts_.data();
  for (const float value : values) ++counts[std::bit_cast<std::uint32_t>(value) >> dropped_bits];
}

Range Histogram::without_tails(Range seen, double share) const {
  if (counts_.empty()) return seen;
  const double most = share * total_of(counts_);
  return {-edge_without(Side(counts_).last(side_bins), -seen.low, most),
          edge_without(Side(counts_).first(side_bins), seen.high, most)};
}

Range Histogram::least_error(Range seen, int steps) const {
  if (counts_.empty()) return seen;
  const double total = total_of(counts_);
  const std::vector<Edge> highs = candidate_edges(Side(counts_).first(side_bins), seen.high);
  Range best = seen;
  double least = std::numeric_limits<double>::infinity();
  for (const Edge& low : candidate_edges(Side(counts_).last(side_bins), -seen.low)) {
    for (const Edge& high : highs) {
      const double step = static_cast<double>(low.magnitude + high.magnitude) / steps;
      const double error = total * step * step / 12 + low.clipping + high.clipping;
      if (error >= least) continue;
      least = error;
      best = {-low.magnitude, high.magnitude};
    }
  }
  return best;
}

}  // namespace assay
