#include "assay/exporters/quantization/gptq/moments.h"

#include <algorithm>
#include <cmath>

namespace assay {
namespace {

PackedTokens pack(Rows values, std::span<const float> weights, Workspace& room, ThreadPool& pool) {
  const PackedTokens packed = room_for(round_up(values.width, strip_width), values.count, room);
  pool.for_each(strips_in(values.width), [&](int strip, int) {
    algebra().pack(values.data, values.count, values.width, weights.data(), strip * strip_width, packed);
  });
  return packed;
}

}  // namespace

void Moments::add(Rows inputs, Rows targets, std::span<const float> weights, ThreadPool& pool) {
  const PackedTokens x = pack(inputs, weights, inputs_, pool);
  const PackedTokens y = cross.columns() > 0 ? pack(targets, weights, targets_, pool) : PackedTokens{};
  const int strips = strips_in(inputs.width);
  pool.for_each(strips, [&](int task, int) {
    // The longest rows go first, so that the threads finish together.
    const int first = (strips - 1 - task) * strip_width;
    algebra().add_dots(x, first, x, first + strip_width, hessian[0], hessian.stride());
    algebra().add_dots(x, first, y, strips_in(cross.columns()) * strip_width, cross[0], cross.stride());
  });
}

void discount_huge_tokens(Rows values, std::span<float> weights) {
  constexpr float most_medians = 3;
  std::vector<float> lengths(values.count);
  for (int token = 0; token < values.count; ++token) {
    lengths[token] = algebra().length(values[token].data(), values.width);
    // NaN cannot be sorted. It still reaches the sums, where it is reported.
    if (std::isnan(lengths[token])) return;
  }
  std::vector<float> sorted = lengths;
  const auto median = sorted.begin() + (values.count - 1) / 2;
  std::ranges::nth_element(sorted, median);
  const float limit = most_medians * *median;
  for (int token = 0; token < values.count; ++token) {
    if (limit > 0 && lengths[token] > limit)
      weights[token] = std::min(weights[token], limit / lengths[token]);
  }
}

}  // namespace assay
