#include "assay/exporters/quantization/gptq/factor.h"

#include <algorithm>
#include <utility>

namespace assay {

Factor::Factor(const Matrix& hessian, std::span<const float> damping, std::vector<int> order,
               ThreadPool& pool)
    : order_(std::move(order)), pivots_(size()), triangles_(size(), size()) {
  Strip strip(size());
  for (int first = 0; first < size(); first += strip_width) {
    const int end = std::min(size(), first + strip_width);
    pool.for_each(strips_in(end), [&](int task, int) {
      for (int line = task * strip_width; line < std::min(end, (task + 1) * strip_width); ++line) {
        strip[line] = {};
        for (int place = first; place < end; ++place) {
          const auto [column, row] = std::minmax(order_[line], order_[place]);
          strip[line].lanes[place - first] = hessian[row][column];
        }
      }
    });
    extend(strip, first, end, damping, pool);
  }
}

/// Adds rows [first, end) to L and D, given those columns of the Hessian.
void Factor::extend(Strip& strip, int first, int end, std::span<const float> damping, ThreadPool& pool) {
  solve_lower(strip, 0, first, &pool);
  pool.for_each(strips_in(first), [&](int task, int) {
    for (int place = first; place < end; ++place)
      set_row(strip, place, task * strip_width, (task + 1) * strip_width);
  });
  subtract_lower(strip, 0, first, end, &pool);
  for (int place = first; place < end; ++place) {
    set_row(strip, place, first, place);
    subtract_lower(strip, first, place, place + 1, nullptr);
    // Only rounding can make the undamped part negative.
    const float added = damping[order_[place]];
    pivots_[place] = std::max(strip[place].lanes[place - first] + added, added);
  }
}

/// Takes columns [first, end) of a row of L from the strip, which holds them times D.
void Factor::set_row(const Strip& strip, int place, int first, int end) {
  for (int column = first; column < end; ++column) {
    triangles_[place][column] = triangles_[column][place] =
        strip[column].lanes[place % strip_width] / pivots_[column];
  }
}

void Factor::solve(Strip& strip) const {
  solve_lower(strip, 0, size(), nullptr);
  for (int place = 0; place < size(); ++place) {
    const float inverse = 1 / pivots_[place];
    for (float& lane : strip[place].lanes) lane *= inverse;
  }
  solve_upper(strip, 0, size());
}

// Halving puts nearly all of a triangular solve's work into large products.
void Factor::solve_lower(Strip& strip, int first, int end, ThreadPool* pool) const {
  if (end - first < 2) return;
  const int middle = (first + end) / 2;
  solve_lower(strip, first, middle, pool);
  subtract_lower(strip, first, middle, end, pool);
  solve_lower(strip, middle, end, pool);
}

void Factor::solve_upper(Strip& strip, int first, int end) const {
  if (end - first < 2) return;
  const int middle = (first + end) / 2;
  solve_upper(strip, middle, end);
  subtract_upper(strip, first, middle, end);
  solve_upper(strip, first, middle);
}

void Factor::subtract_lower(Strip& strip, int first, int middle, int end, ThreadPool* pool) const {
  constexpr int task_rows = 24;
  const auto subtract = [&](int row, int rows) {
    algebra().subtract_product(triangles_[row] + first, triangles_.stride(), rows, middle - first,
                               &strip[first], &strip[row]);
  };
  if (pool == nullptr) return subtract(middle, end - middle);
  pool->for_each((end - middle + task_rows - 1) / task_rows, [&](int task, int) {
    const int row = middle + task * task_rows;
    subtract(row, std::min(task_rows, end - row));
  });
}

void Factor::subtract_upper(Strip& strip, int first, int middle, int end) const {
  algebra().subtract_product(triangles_[first] + middle, triangles_.stride(), middle - first, end - middle,
                             &strip[middle], &strip[first]);
}

}  // namespace assay
