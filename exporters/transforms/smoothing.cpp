// The functions of transforms.h that scale channels.
#include <algorithm>
#include <cmath>

#include "assay/exporters/model/neighbours.h"
#include "assay/exporters/model/rope_pair.h"
#include "assay/exporters/transforms/transforms.h"

namespace assay {
namespace {

using Channels = std::vector<float>;

// The share of a value's unevenness that moves to its reader. A half suits weights, which are rounded as
// coarsely as the value. Queries can take more: to second order on SmolLM2-135M, 8-bit keys cost a KL of
// 0.0020 unsmoothed, 0.0017 at a half and 0.0011 at three quarters. Beyond that, 8-bit queries lose more than
// keys gain.
constexpr float share_for_weights = 0.5F;
constexpr float share_for_queries = 0.75F;

// A channel that the text left quiet may be loud on other text, so none counts as less than this of the
// median.
constexpr float quietest = 1.0F / 8;

float median_of(Channels values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// What to divide each channel by, given its peak and the size of what multiplies it. The median is 1.
Channels balance(const Channels& peaks, const Channels& partners, float share) {
  const float usual_peak = median_of(peaks);
  const float usual_partner = median_of(partners);
  Channels divisors(peaks.size(), 1);
  if (usual_peak == 0 || usual_partner == 0) return divisors;
  for (std::size_t i = 0; i < peaks.size(); ++i) {
    const float peak = std::max(peaks[i] / usual_peak, quietest);
    // A partner may be as small as its channel is large, since the two then cancel.
    const float partner = std::max(partners[i] / usual_partner, quietest / std::max(peak, 1.0F));
    divisors[i] = std::pow(peak, share) / std::pow(partner, 1 - share);
  }
  return divisors;
}

/// The root of each column's sum of squares, over one in `thinning` of all the matrices' rows.
Channels column_sizes(const Checkpoint& model, std::span<const Tensor* const> matrices, int thinning = 1) {
  constexpr int slice_rows = 64;
  const std::size_t columns = matrices[0]->columns;
  Channels sums(columns);
  Channels slice;
  for (const Tensor* matrix : matrices) {
    for (int first = 0; first < matrix->rows; first += thinning * slice_rows) {
      slice.resize(std::min(slice_rows, matrix->rows - first) * columns);
      model.read(matrix->name, first, slice);
      for (std::size_t start = 0; start < slice.size(); start += columns) {
        for (std::size_t i = 0; i < columns; ++i) sums[i] += slice[start + i] * slice[start + i];
      }
    }
  }
  for (float& sum : sums) sum = std::sqrt(sum);
  return sums;
}

/// Where several heads must be scaled alike: the consecutive heads of a group, as in grouped attention.
struct HeadGroups {
  int groups;
  int head_dim;

  /// The channel of its group that stands for one of `width` channels.
  std::size_t shared(std::size_t channel, std::size_t width) const {
    return channel / (width / groups) * head_dim + channel % head_dim;
  }

  Channels largest(const Channels& channels) const {
    Channels result(groups * head_dim);
    for (std::size_t i = 0; i < channels.size(); ++i) {
      float& peak = result[shared(i, channels.size())];
      peak = std::max(peak, channels[i]);
    }
    return result;
  }

  Channels spread(const Channels& channels, std::size_t width) const {
    Channels result(width);
    for (std::size_t i = 0; i < width; ++i) result[i] = channels[shared(i, width)];
    return result;
  }
};

Channels reciprocals(Channels values) {
  for (float& value : values) value = 1 / value;
  return values;
}

/// Multiplies the channels that a linear or a norm gives.
void scale_output(EditedCheckpoint& model, const Node& node, const Channels& factors) {
  for (const int index : node.tensors) {
    const Tensor& tensor = model.graph().tensors[index];
    if (node.op == Op::linear && index == node.tensors[0]) {
      model.scale_rows(tensor, factors);
    } else {
      model.scale_columns(tensor, factors);
    }
  }
}

/// The first token is left out. Its huge activations are no channel's habit, and moving them would ruin the
/// weights.
const Channels& peaks_of(const Calibration& calibration, const Node& node) {
  return calibration.statistics_of(node).later_max_abs;
}

/// Divides the channels of a norm's or a SwiGLU's value, and multiplies the linears that read it.
void divide_input(EditedCheckpoint& model, int input, const Channels& divisors) {
  const Graph& graph = model.graph();
  const Node& node = graph.nodes[input];
  scale_output(model, node.op == Op::swiglu ? graph.nodes[node.inputs[1]] : node, reciprocals(divisors));
  for (const Tensor* matrix : matrices_reading(graph, input)) model.scale_columns(*matrix, divisors);
}

void smooth_input(EditedCheckpoint& model, const Calibration& calibration, int input) {
  divide_input(model, input,
               balance(peaks_of(calibration, model.graph().nodes[input]),
                       column_sizes(model, matrices_reading(model.graph(), input)), share_for_weights));
}

/// No column grows past `largest_column` times the median.
void quiet_input(EditedCheckpoint& model, int input, ChannelStatistics& seen, float largest_column) {
  // In medians of the channels' peaks. Those of a few tokens are noisy, so the rest are best left alone:
  // SmolLM2-1.7B has a perplexity of 12.4 with this, and 12.7 with 3.
  constexpr float loud = 6;
  constexpr int thinning = 16;
  const float least_peak = loud * median_of(seen.max_abs);
  if (std::ranges::max(seen.max_abs) <= least_peak) return;

  const Channels columns = column_sizes(model, matrices_reading(model.graph(), input), thinning);
  const float most = largest_column * median_of(columns);
  Channels divisors = balance(seen.max_abs, columns, share_for_weights);
  for (std::size_t i = 0; i < divisors.size(); ++i) {
    if (divisors[i] * columns[i] > most) divisors[i] = most / columns[i];
    divisors[i] = seen.max_abs[i] > least_peak ? std::max(divisors[i], 1.0F) : 1;
    seen.max_abs[i] /= divisors[i];
    seen.later_max_abs[i] /= divisors[i];
    seen.mean_square[i] /= divisors[i] * divisors[i];
  }
  divide_input(model, input, divisors);
}

/// RoPE turns a pair of channels into each other, so both get the length of the pair.
Channels pair_peaks(const Calibration& calibration, const Node& rope) {
  const Channels& peaks = peaks_of(calibration, rope);
  const std::size_t dim = rope.head_dim;
  Channels pairs(peaks.size());
  for (std::size_t i = 0; i < peaks.size(); ++i) pairs[i] = rope_pair_reach(peaks, i, dim);
  return pairs;
}

void smooth_keys(EditedCheckpoint& model, const Calibration& calibration, const Node& attention) {
  const std::vector<Node>& nodes = model.graph().nodes;
  const Node& queries = nodes[attention.inputs[0]];
  const Node& keys = nodes[attention.inputs[1]];
  // A norm has one gain for all the heads.
  const bool normalized = nodes[keys.inputs[0]].op == Op::rms_norm;
  const HeadGroups heads{normalized ? 1 : keys.width / keys.head_dim, keys.head_dim};
  const Channels divisors = balance(heads.largest(pair_peaks(calibration, keys)),
                                    heads.largest(pair_peaks(calibration, queries)), share_for_queries);
  scale_output(model, nodes[keys.inputs[0]], reciprocals(divisors));
  scale_output(model, nodes[queries.inputs[0]], heads.spread(divisors, queries.width));
}

void smooth_values(EditedCheckpoint& model, const Calibration& calibration, int index) {
  const Node& attention = model.graph().nodes[index];
  const Node& values = model.graph().nodes[attention.inputs[2]];
  const std::vector<const Tensor*> matrices = matrices_reading(model.graph(), index);
  const HeadGroups heads{values.width / attention.head_dim, attention.head_dim};
  const Channels divisors =
      balance(peaks_of(calibration, values), heads.largest(column_sizes(model, matrices)), share_for_weights);
  scale_output(model, values, reciprocals(divisors));
  for (const Tensor* matrix : matrices) model.scale_columns(*matrix, heads.spread(divisors, attention.width));
}

}  // namespace

void smooth_keys_and_values(EditedCheckpoint& model, const Calibration& calibration) {
  const std::vector<Node>& nodes = model.graph().nodes;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    if (nodes[index].op != Op::attention) continue;
    smooth_keys(model, calibration, nodes[index]);
    smooth_values(model, calibration, index);
  }
}

void smooth_swiglus(EditedCheckpoint& model, const Calibration& calibration) {
  const std::vector<Node>& nodes = model.graph().nodes;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    if (nodes[index].op == Op::swiglu) smooth_input(model, calibration, index);
  }
}

void smooth_norms(EditedCheckpoint& model, const Calibration& calibration) {
  const Graph& graph = model.graph();
  // The head's input is never 8 bits wide, and a tied head could not be scaled.
  for (int index = 0; index < graph.blocks.back().begin; ++index) {
    if (normalizes_residual(graph, graph.nodes[index])) smooth_input(model, calibration, index);
  }
}

void quiet_loud_channels(EditedCheckpoint& model, Calibration& calibration, const Scheme& weights) {
  // A large column coarsens all that share its scale. Unbounded, 4 bits by the row take SmolLM2-135M from a
  // KL of 0.57 to 1.9.
  float largest_column = 1e6;
  if (weights.bits < 6 && weights.group > 128) largest_column = 2;
  if (weights.bits < 6 && weights.group == 0) largest_column = 1;
  const Graph& graph = model.graph();
  for (int index = 0; index < graph.blocks.back().begin; ++index) {
    const Node& node = graph.nodes[index];
    if (node.op != Op::swiglu && !normalizes_residual(graph, node)) continue;
    ChannelStatistics seen = calibration.statistics_of(node);
    quiet_input(model, index, seen, largest_column);
    calibration.values[node.name] = std::move(seen);
  }
}

}  // namespace assay
