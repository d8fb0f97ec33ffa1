#pragma once

#include <optional>

#include "assay/harness/experiment/lab.h"

namespace assay {

/// What one commit says about a regression.
enum class Answer { good, bad, skip };

std::string_view to_string(Answer answer);

/// The regression that a bisection follows: one metric of one cell.
class Target {
 public:
  /// The metrics to compare between the ends when the user asks for `metric`. Asking for status takes in
  /// memory, so that an OOM is still found on a host large enough to survive it.
  static std::vector<std::string> metrics_for(const std::string& metric);

  /// `regression` is what the ends showed. An OOM is followed by the stage's peak, up to where it failed.
  static Finding choose(const Finding& regression, const Comparison& ends);

  explicit Target(Finding finding) : finding_(std::move(finding)) {}

  const Finding& finding() const { return finding_; }

  /// Whether a commit has half of the regression, against the good end. It is quick, and sometimes wrong.
  Question probe(Question question) const;
  /// Whether a commit is worse than its parent, as strictly as a gate would ask.
  Question verification(Question question) const;

  /// The finding that shows the regression in an experiment on one of those questions, if any does.
  std::optional<Finding> evidence(const Comparison& comparison) const;

  /// The side, if any, that failed in some other way, so that the metric could not be compared.
  std::optional<Side> untestable(const Comparison& comparison) const;

  Answer answer(const Comparison& probed) const;

 private:
  double threshold() const;
  bool shows_as_oom(const CellRecord& record) const;

  Finding finding_;
};

}  // namespace assay
