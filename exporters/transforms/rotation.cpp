#include "assay/exporters/transforms/rotation.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

namespace assay {
namespace {

/// One channel of this many vectors, which are rotated side by side.
constexpr std::size_t lanes = 4;
using Lanes [[gnu::vector_size(lanes * sizeof(float))]] = float;

/// Transforms each stretch of `run` channels.
void hadamard(std::span<Lanes> channels, std::size_t run) {
  for (std::size_t half = 1; half < run; half *= 2) {
    for (std::size_t start = 0; start < channels.size(); start += 2 * half) {
      for (std::size_t i = start; i < start + half; ++i) {
        const Lanes other = channels[i + half];
        channels[i + half] = channels[i] - other;
        channels[i] += other;
      }
    }
  }
}

/// Makes each stretch of `run` channels a weighted sum of all the stretches.
void mix(std::span<const Lanes> channels, std::size_t run, std::span<const float> weights,
         std::span<Lanes> mixed) {
  const std::size_t runs = channels.size() / run;
  std::ranges::fill(mixed, Lanes{});
  for (std::size_t to = 0; to < runs; ++to) {
    for (std::size_t from = 0; from < runs; ++from) {
      const float weight = weights[to * runs + from];
      for (std::size_t i = 0; i < run; ++i) mixed[to * run + i] += weight * channels[from * run + i];
    }
  }
}

}  // namespace

Rotation::Rotation(int size) : size_(size), run_(std::size_t{1} << std::countr_zero(size_)), signs_(size) {
  std::mt19937 random;
  std::ranges::generate(signs_, [&] { return random() % 2 == 0 ? 1.0F : -1.0F; });
  const std::size_t runs = size_ / run_;
  for (std::size_t to = 0; to < runs; ++to) {
    for (std::size_t from = 0; from < runs; ++from) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(to * from) / static_cast<double>(runs);
      mixing_.push_back(static_cast<float>((std::cos(angle) + std::sin(angle)) / std::sqrt(size)));
    }
  }
}

void Rotation::rotate_rows(std::span<float> matrix) const { rotate(matrix, size_, 1); }

void Rotation::rotate_columns(std::span<float> matrix) const { rotate(matrix, 1, matrix.size() / size_); }

void Rotation::rotate(std::span<float> matrix, std::size_t vector_stride, std::size_t channel_stride) const {
  const std::size_t vectors = matrix.size() / size_;
  std::vector<Lanes> channels(size_);
  std::vector<Lanes> mixed(size_);
  for (std::size_t first = 0; first < vectors; first += lanes) {
    // Past the last vector, the lanes repeat it.
    const auto at = [&](std::size_t lane, std::size_t channel) -> float& {
      return matrix[std::min(first + lane, vectors - 1) * vector_stride + channel * channel_stride];
    };
    for (std::size_t i = 0; i < size_; ++i)
      channels[i] = Lanes{at(0, i), at(1, i), at(2, i), at(3, i)} * signs_[i];
    hadamard(channels, run_);
    mix(channels, run_, mixing_, mixed);
    for (std::size_t i = 0; i < size_; ++i) {
#pragma GCC unroll 4
      for (std::size_t lane = 0; lane < lanes; ++lane) at(lane, i) = mixed[i][lane];
    }
  }
}

}  // namespace assay
