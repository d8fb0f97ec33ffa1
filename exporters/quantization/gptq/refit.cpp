#include "assay/exporters/quantization/gptq/refit.h"

#include <algorithm>
#include <utility>

#include "assay/runtime/backend.h"

namespace assay {

Refit Refit::to_inputs(Matrix cross, const Factor& factor, std::span<const float> damping, ThreadPool& pool) {
  for (int channel = 0; channel < cross.rows(); ++channel) cross[channel][channel] += damping[channel];
  return {std::move(cross), true, factor, pool};
}

Refit Refit::to_outputs(Matrix cross, const RowSource& weights, const Factor& factor,
                        std::span<const float> damping, ThreadPool& pool) {
  pool.for_each(strips_in(cross.columns()), [&](int strip, int) {
    const int first = strip * strip_width;
    std::vector<float> values(std::min(strip_width, cross.columns() - first) * damping.size());
    weights(first, values);
    const Rows rows{values.data(), static_cast<int>(values.size() / damping.size()), cross.rows()};
    for (int channel = 0; channel < rows.width; ++channel) {
      for (int row = 0; row < rows.count; ++row)
        cross[channel][first + row] += damping[channel] * rows[row][channel];
    }
  });
  return {std::move(cross), false, factor, pool};
}

Refit::Refit(Matrix pulled_cross, bool maps_weights, const Factor& factor, ThreadPool& pool)
    : solution_(std::move(pulled_cross)), maps_weights_(maps_weights) {
  pool.for_each(strips_in(solution_.columns()), [&](int task, int) {
    const auto part = [&](int place) { return solution_[factor.order()[place]] + task * strip_width; };
    Strip strip(factor.size());
    for (int place = 0; place < factor.size(); ++place)
      std::copy_n(part(place), strip_width, strip[place].lanes);
    factor.solve(strip);
    for (int place = 0; place < factor.size(); ++place) std::ranges::copy(strip[place].lanes, part(place));
  });
}

void Refit::apply(float strength, int first_row, std::span<float> values) const {
  const int columns = solution_.rows();
  const Rows rows{values.data(), static_cast<int>(values.size() / columns), columns};
  // A cache line of each row at a time, since the rows may all share a cache set.
  const auto for_each_weight = [&](auto visit) {
    for (int first = 0; first < columns; first += 16) {
      for (int row = 0; row < rows.count; ++row) {
        for (int column = first; column < std::min(columns, first + 16); ++column)
          visit(row, column, rows[row][column]);
      }
    }
  };

  Strip fitted(columns);
  if (maps_weights_) {
    Strip negated(columns);
    for_each_weight([&](int row, int column, float weight) { negated[column].lanes[row] = -weight; });
    algebra().subtract_product(solution_[0], solution_.stride(), columns, columns, negated.data(),
                               fitted.data());
  } else {
    for (int column = 0; column < columns; ++column)
      std::copy_n(solution_[column] + first_row, rows.count, fitted[column].lanes);
  }
  for_each_weight(
      [&](int row, int column, float& weight) { weight += strength * (fitted[column].lanes[row] - weight); });
}

}  // namespace assay
