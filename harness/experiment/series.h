#pragma once

#include <optional>
#include <span>
#include <vector>

#include "assay/harness/experiment/finding.h"

namespace assay {

/// A time that is taken once a launch, on cold caches, varies by a tenth and more.
constexpr double screened_time_floor = 0.25;

enum class Scrutiny {
  full,     ///< Sampled until it has a verdict.
  screened  ///< Too dear or too noisy for that: sampled further only while it looks changed.
};

/// One metric of one cell, launch after launch, until it is settled.
class Series {
 public:
  /// An effect of up to `allowed` is intended, so sampling also goes on until it is clear of that bound.
  Series(Metric metric, Scrutiny scrutiny, Criteria criteria, double allowed);

  /// One launch's values, in pairs. Ignored once the series is settled.
  void add(std::span<const double> base, std::span<const double> head);
  const Metric& metric() const { return metric_; }
  bool settled() const { return settled_; }

  /// Nothing for a screened timing that never looked changed: it has no verdict, and is not passed as if it
  /// had.
  std::optional<Finding> finding() const;

  /// With one sample a launch.
  Measurement measurement(Side side) const;

 private:
  bool passes_screen() const;
  void judge();

  Metric metric_;
  Scrutiny scrutiny_;
  Criteria criteria_;
  double allowed_;
  BothSides<std::vector<double>> values_;
  std::vector<double> log_ratios_;
  Judgement judgement_;
  bool settled_ = false;
};

}  // namespace assay
