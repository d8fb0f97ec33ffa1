// Each lane holds the same group of a different row, so no sum crosses lanes and every vector width agrees.
#include "assay/exporters/quantization/rounding_ops.h"

#include "assay/backends/cpu/simd/lanes.h"

namespace assay {
namespace {

constexpr int batch = 4;  ///< Candidates tried in one pass over a group, to hide the latency of its sums.
constexpr int hqq_iterations = 20;

/// By bit width: the span of the grid, in standard deviations, that rounds Gaussian weights best.
constexpr float gaussian_span[] = {0, 1.6F, 3.0F, 4.1F, 5.0F, 5.8F, 6.5F, 7.2F, 7.8F};

struct Fit {
  Floats scale{};
  Floats offset{};
  Floats gain{};  ///< The weighted squared error that it removes, up to a constant of the group.
};

Fit better(const Fit& a, const Fit& b) {
  const Ints wins = b.gain > a.gain;
  return {wins ? b.scale : a.scale, wins ? b.offset : a.offset, wins ? b.gain : a.gain};
}

/// Evenly spaced integers, which are signed when the scheme is symmetric.
struct EvenGrid {
  float lowest;
  float highest;

  Floats nearest(Floats x) const { return round(clamp(x, lowest, highest)); }
  Floats code(Floats x) const { return nearest(x) - lowest; }
};

struct LevelGrid {
  float lowest;
  float highest;
  const std::int8_t* levels;
  int count;

  template <bool as_code>
  Floats find(Floats x) const {
    Floats found = splat(as_code ? 0 : lowest);
    for (int i = 1; i < count; ++i) {
      const float boundary = static_cast<float>(levels[i - 1] + levels[i]) / 2;
      found = x > boundary ? splat(static_cast<float>(as_code ? i : levels[i])) : found;
    }
    return found;
  }
  Floats nearest(Floats x) const { return find<false>(x); }
  Floats code(Floats x) const { return find<true>(x); }
};

template <class Grid, bool symmetric>
class GroupRounder {
 public:
  GroupRounder(const RoundingJob& job, Grid grid, int first_row, int first_column)
      : job_(job),
        grid_(grid),
        first_row_(first_row),
        rows_(job.rows - first_row < lanes ? job.rows - first_row : lanes),
        first_column_(first_column),
        size_(job.columns - first_column < job.group ? job.columns - first_column : job.group),
        tiny_(job.float_type == DType::fp16 ? 0x1p-24F : 0x1p-100F) {
    gather();
  }

  void run() const {
    const Fit fit = job_.algorithm == Algorithm::search ? search()
                    : job_.algorithm == Algorithm::hqq  ? iterate(hqq_start(), hqq_iterations)
                                                        : plain();
    scatter(fit);
  }

 private:
  Floats weight(int i) const { return load(job_.scratch + i * lanes); }
  /// Of a unit of squared error in that weight.
  Floats cost(int i) const { return load(job_.scratch + (size_ + i) * lanes); }
  std::size_t index(int lane) const {
    return static_cast<std::size_t>(first_row_ + lane) * job_.columns + first_column_;
  }

  void gather() {
    for (int lane = 0; lane < lanes; ++lane) {
      const float* row = job_.weights + index(lane < rows_ ? lane : 0);
      for (int i = 0; i < size_; ++i) job_.scratch[i * lanes + lane] = row[i];
    }
    low_ = high_ = weight(0);
    for (int i = 0; i < size_; ++i) {
      low_ = min(low_, weight(i));
      high_ = max(high_, weight(i));
      squares_ += weight(i) * weight(i);
    }
    const Floats emphasis = job_.emphasis * static_cast<float>(size_) / max(squares_, splat(1e-30F));
    for (int i = 0; i < size_; ++i) {
      const float importance = job_.algorithm == Algorithm::search ? job_.importance[first_column_ + i] : 1;
      store(job_.scratch + (size_ + i) * lanes, importance * (1 + emphasis * weight(i) * weight(i)));
      if constexpr (!symmetric) {
        total_cost_ += cost(i);
        weighted_sum_ += weight(i) * cost(i);
      }
    }
  }

  Floats at_least_tiny(Floats scale) const { return abs(scale) > tiny_ ? scale : splat(tiny_); }

  /// Rounds with each candidate, then fits the scale and offset that suit those integers best.
  template <int count>
  Fit best_refit(const Fit (&candidates)[count]) const {
    Floats inverse[count], shift[count], q[count] = {}, qq[count] = {}, wq[count] = {};
#pragma GCC unroll 4
    for (int c = 0; c < count; ++c) {
      inverse[c] = 1 / at_least_tiny(candidates[c].scale);
      shift[c] = -candidates[c].offset * inverse[c];
    }
    for (int i = 0; i < size_; ++i) {
      const Floats w = weight(i);
#pragma GCC unroll 4
      for (int c = 0; c < count; ++c) {
        const Floats level = grid_.nearest(symmetric ? w * inverse[c] : fma(w, inverse[c], shift[c]));
        const Floats weighted = level * cost(i);
        qq[c] = fma(weighted, level, qq[c]);
        wq[c] = fma(weighted, w, wq[c]);
        if constexpr (!symmetric) q[c] += weighted;
      }
    }
    Fit best{candidates[0].scale, candidates[0].offset, splat(-1)};
#pragma GCC unroll 4
    for (int c = 0; c < count; ++c) {
      // With an offset, the fit is of deviations from the weighted means.
      const Floats mean = symmetric ? Floats{} : q[c] / total_cost_;
      const Floats variance = qq[c] - mean * q[c];
      const Floats covariance = wq[c] - mean * weighted_sum_;
      const Ints varies = variance > 1e-5F * qq[c];
      const Floats scale = varies ? covariance / variance : candidates[c].scale;
      const Floats offset = symmetric ? Floats{} : weighted_sum_ / total_cost_ - scale * mean;
      best = better(best, {scale, offset, varies ? scale * covariance : Floats{}});
    }
    return best;
  }

  Fit iterate(Fit fit, int iterations) const {
    for (int i = 0; i < iterations; ++i) fit = best_refit({fit});
    return fit;
  }

  Fit plain() const {
    const float steps = grid_.highest - grid_.lowest;
    if constexpr (symmetric) return {max(high_, -low_) / (steps / 2)};
    const Floats scale = (high_ - low_) / steps;
    const Floats zero_point = low_ / at_least_tiny(scale);
    return {scale, abs(zero_point) < 0x1p22F && scale > tiny_ ? round(zero_point) * scale : low_};
  }

  Fit hqq_start() const { return symmetric ? Fit{max(high_, -low_) / -grid_.lowest} : plain(); }

  /// The best in one of `parts` stretches of the scales from one that clips the group's outliers up to a
  /// little above `unclipped`.
  Fit sweep(Floats unclipped, int part, int parts) const {
    Floats deviation = squares_ / static_cast<float>(size_);
    for (int lane = 0; lane < lanes; ++lane) deviation[lane] = __builtin_sqrtf(deviation[lane]);
    const float steps = grid_.highest - grid_.lowest;
    const Floats gaussian = deviation * (gaussian_span[job_.bits] / steps) / at_least_tiny(abs(unclipped));
    const float margin = 2.0F / static_cast<float>(2 + (1 << job_.bits));
    const Floats least = clamp(gaussian, 0.25F, 1) * (1 - margin);
    const Floats step = (1 + margin - least) / static_cast<float>(parts * batch - 1);

    Fit candidates[batch];
    for (int c = 0; c < batch; ++c) {
      const Floats scale = unclipped * (least + step * static_cast<float>(part * batch + c));
      candidates[c] = {scale, symmetric ? Floats{} : (low_ + high_ - scale * steps) / 2};
    }
    return best_refit(candidates);
  }

  /// The best of one share, out of `batch`, of all the scales worth trying.
  Fit finalist(int share) const {
    if constexpr (!symmetric) return sweep(plain().scale, share, batch);
    const float top = grid_.highest > 0 ? grid_.highest : 1;
    const Floats positive = max(high_ / top, low_ / grid_.lowest);
    if (!job_.signed_scales) return sweep(positive, share, batch);
    // The sign that gives the largest weight the spare code nearly always wins, so it gets the finer sweep.
    const Floats negative = min(low_ / top, high_ / grid_.lowest);
    const Ints prefers_positive = positive < -negative;
    return share < batch - 1 ? sweep(prefers_positive ? positive : negative, share, batch - 1)
                             : sweep(prefers_positive ? negative : positive, 0, 1);
  }

  Fit search() const {
    Fit finalists[batch];
    for (int share = 0; share < batch; ++share) finalists[share] = finalist(share);
    if (job_.feedback != nullptr) rehearse<false>(finalists);
    Fit best = finalists[0];
    for (const Fit& fit : finalists) best = better(best, fit);
    // A coarse grid's best scale is a broad optimum that refitting creeps towards.
    return job_.feedback != nullptr ? best : iterate(best, job_.bits <= 3 ? 6 : 1);
  }

  /// Rounds from the last weight to the first, each moved to make up for the errors so far, and sets each
  /// fit's gain by the error that is left. When `final`, the moved weights replace the group's.
  template <bool final, int count>
  void rehearse(Fit (&fits)[count]) const {
    float* errors = job_.scratch + 2 * size_ * lanes;
    Floats inverse[count], loss[count] = {};
    for (int c = 0; c < count; ++c) inverse[c] = 1 / at_least_tiny(fits[c].scale);
    for (int i = size_ - 1; i >= 0; --i) {
      const float* shares = job_.feedback + i * job_.feedback_stride;
      const Floats w = weight(i);
      Floats moved[1][count];
#pragma GCC unroll 4
      for (int c = 0; c < count; ++c) moved[0][c] = w;
      for (int done = size_ - 1; done > i; --done) {
        add_products(moved, shares + done, 0,
                     [&](int c) ASSAY_INLINE_LAMBDA { return load(errors + (done * count + c) * lanes); });
      }
#pragma GCC unroll 4
      for (int c = 0; c < count; ++c) {
        const Floats level = grid_.nearest((moved[0][c] - fits[c].offset) * inverse[c]);
        const Floats value = fma(level, fits[c].scale, fits[c].offset);
        store(errors + (i * count + c) * lanes, w - value);
        loss[c] = fma((moved[0][c] - value) * cost(i), moved[0][c] - value, loss[c]);
      }
      if constexpr (final) store(job_.scratch + i * lanes, moved[0][0]);
    }
    for (int c = 0; c < count; ++c) fits[c].gain = -loss[c];
  }

  /// Chooses the codes for the scale and offset as they will be stored.
  void scatter(Fit fit) const {
    const int groups = (job_.columns + job_.group - 1) / job_.group;
    fit.scale = at_least_tiny(job_.signed_scales ? fit.scale : abs(fit.scale));
    for (int lane = 0; lane < rows_; ++lane) {
      const std::size_t at =
          static_cast<std::size_t>(first_row_ + lane) * groups + first_column_ / job_.group;
      job_.scales[at] = fit.scale[lane] = round_to(job_.float_type, fit.scale[lane]);
      if constexpr (!symmetric)
        job_.offsets[at] = fit.offset[lane] = round_to(job_.float_type, fit.offset[lane]);
    }
    if (job_.feedback != nullptr) {
      Fit stored[]{fit};
      rehearse<true>(stored);
    }
    const Floats inverse = 1 / fit.scale;
    // torchao adds a whole zero point after scaling. Plain rounding does so too, so that ties fall the same
    // way.
    const bool as_torchao = !symmetric && job_.algorithm == Algorithm::rtn && job_.float_type == DType::fp32;
    const Ints has_zero_point = abs(fit.offset * inverse) < (as_torchao ? 0x1p20F : 0);
    const Floats before = has_zero_point ? Floats{} : fit.offset;
    const Floats after = has_zero_point ? round(-fit.offset * inverse) : Floats{};
    const auto code = [&](int i) {
      return as<Words>(__builtin_convertvector(grid_.code((weight(i) - before) * inverse + after), Ints));
    };
    int i = 0;
    for (; i + 4 <= size_; i += 4) {
      const Words quad = code(i) | code(i + 1) << 8 | code(i + 2) << 16 | code(i + 3) << 24;
      for (int lane = 0; lane < rows_; ++lane) store(job_.codes + index(lane) + i, quad[lane], 1);
    }
    for (; i < size_; ++i) {
      for (int lane = 0; lane < rows_; ++lane) job_.codes[index(lane) + i] = code(i)[lane];
    }
  }

  const RoundingJob job_;
  const Grid grid_;
  const int first_row_, rows_, first_column_, size_;
  const float tiny_;  ///< The least scale that its type holds as a number that can be divided by.
  Floats low_{}, high_{}, squares_{}, weighted_sum_{}, total_cost_{};
};

template <bool symmetric, class Grid>
void round_groups(const RoundingJob& job, Grid grid) {
  for (int row = 0; row < job.rows; row += lanes) {
    for (int column = 0; column < job.columns; column += job.group) {
      GroupRounder<Grid, symmetric>(job, grid, row, column).run();
    }
  }
}

void round_job(const RoundingJob& job) {
  const int count = 1 << job.bits;
  const auto codes = static_cast<float>(count);
  if (job.levels != nullptr) {
    round_groups<true>(job, LevelGrid{static_cast<float>(job.levels[0]),
                                      static_cast<float>(job.levels[count - 1]), job.levels, count});
  } else if (job.symmetric) {
    round_groups<true>(job, EvenGrid{-codes / 2, codes / 2 - 1});
  } else {
    round_groups<false>(job, EvenGrid{0, codes - 1});
  }
}

}  // namespace

template <>
RoundingOps compiled<RoundingOps, this_isa>() {
  return {round_job};
}

}  // namespace assay
