#pragma once

#include <limits>
#include <span>
#include <string_view>

#include "assay/results/record.h"

// Judges a head against a base from paired samples. docs/verdicts.md explains the method.

namespace assay {

enum class Verdict { same, better, worse, inconclusive };

std::string_view to_string(Verdict verdict);

/// How much more the head costs than the base: 0.05 is 5% more time, memory or error.
struct Effect {
  double estimate = 0;
  double low = -1;
  double high = std::numeric_limits<double>::infinity();
};

struct Judgement {
  Verdict verdict = Verdict::inconclusive;
  Effect effect;
  int samples = 0;
};

struct Criteria {
  double floor = 0.02;        ///< Smaller changes do not matter.
  double false_alarm = 0.01;  ///< The chance that any of the comparisons is wrongly called worse.
  int comparisons = 1;        ///< How many share that chance.
};

/// One launch's sample: the logarithm of head over base, from the costs of slices that ran next to each
/// other. A minority of disturbed slices does not move it.
double paired_log_ratio(std::span<const double> base, std::span<const double> head);

/// Judges one sample a launch. It may be asked after every launch: the error rates hold however often it is.
Judgement judge_launches(std::span<const double> log_ratios, const Criteria& criteria);

/// Judges a metric that has no noise. When its samples are its values on windows of one text, a change must
/// also show across the windows.
Judgement judge_deterministic(const Measurement& base, const Measurement& head, const Criteria& criteria);

}  // namespace assay
