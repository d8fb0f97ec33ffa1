#pragma once

#include <optional>
#include <span>

namespace assay {

/// A 95% interval of a relative change.
struct ChangeInterval {
  double low = 0;
  double high = 0;
};

/// The changes whose ratio is within `margin` of that of `change`, on a log scale.
ChangeInterval log_interval(double change, double margin);

/// Welch's interval round `change`, on a log scale, from independent samples. Nothing unless each side has
/// two or more, all positive.
std::optional<ChangeInterval> unpaired_interval(double change, std::span<const double> before,
                                                std::span<const double> after);

/// Student's interval round `change`, from the differences of samples that pair up, such as the windows of
/// one text. With `geometric`, from their ratios. Nothing unless there are two or more pairs.
std::optional<ChangeInterval> paired_interval(double change, std::span<const double> before,
                                              std::span<const double> after, bool geometric);

}  // namespace assay
