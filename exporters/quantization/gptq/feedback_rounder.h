#pragma once

#include <span>
#include <vector>

#include "assay/exporters/quantization/gptq/factor.h"
#include "assay/exporters/quantization/rounding.h"

namespace assay {

/// GPTQ's rounding: a row's weights are rounded in turn, and those still free move to make up for each error.
/// The loudest inputs go first, since they then have the most weights to help them.
///
/// A group's weights go together, so that its scale can be searched for after they have moved. Where a scale
/// depends on the whole row, all are searched for beforehand, and the order is free.
class FeedbackRounder {
 public:
  /// It serves every scheme with the same turn_width().
  FeedbackRounder(const Matrix& hessian, std::span<const float> damping, int turn_width, ThreadPool& pool);

  /// How many weights of a row the scheme rounds at a turn.
  static int turn_width(const Scheme& scheme) {
    return scheme.group == 0 || scheme.scale_steps > 0 ? 1 : scheme.group;
  }

  const Factor& factor() const { return factor_; }

  /// Takes at most strip_width whole rows. May be called from several threads.
  void round(const Scheme& scheme, std::span<const float> weights, CodeRows& result) const;

 private:
  Factor factor_;
  std::vector<int> turns_;  ///< The place at which each starts, and then the end.
};

}  // namespace assay
