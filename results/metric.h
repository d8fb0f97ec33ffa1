#pragma once

#include <span>
#include <string>
#include <string_view>

namespace assay {

enum class Better { lower, higher };

/// What a metric is about, which decides the conditions that two of its values must share to be compared.
enum class Aspect {
  speed,
  memory,
  size,
  accuracy,   ///< On a text.
  agreement,  ///< With the reference, on a text.
  other,
};

/// All that the store, verdicts, reports and interchange formats know about a metric. Imported results and
/// foreign workers fill in their own.
struct Metric {
  std::string name;
  std::string unit;  ///< "B", "ns", "us", "ms", "s", "tok/s" and "ratio" print scaled; others as they are.
  Better better = Better::lower;
  Aspect aspect = Aspect::other;
  bool deterministic = false;  ///< One run gives its value.
  double floor = 0.02;         ///< A smaller relative change does not count.
  double absolute_floor = 0;   ///< Nor does a smaller change in the metric's own unit.
  std::string title;           ///< For people; may be empty.

  /// Whether the change is past both floors, in either direction. To or from NaN always is.
  bool differs(double before, double after) const;
  /// Whether `after` is on the bad side of `before`, by however little. NaN is worse than any number.
  bool worse(double before, double after) const;

  bool operator==(const Metric&) const = default;
};

/// Assay's own metrics, in the order that tables show them: perplexity, kl, top1, prefill_tok_s,
/// decode_tok_s, ttft_ms, load_ms, run_peak_bytes, run_anon_bytes, file_bytes, export_ms, export_peak_bytes.
std::span<const Metric> builtin_metrics();

/// One of Assay's own metrics, or null.
const Metric* find_metric(std::string_view name);

/// One of Assay's own metrics. Throws std::invalid_argument, listing them, for any other name.
const Metric& metric_named(std::string_view name);

/// Orders metrics for display: Assay's own as declared, then the others by name.
bool shown_before(const Metric& a, const Metric& b);

/// after / before - 1, with the sign of the difference. Infinite when only `before` is 0.
double relative_change(double before, double after);

std::string_view to_string(Better better);
std::string_view to_string(Aspect aspect);
Better parse_better(std::string_view name);
Aspect parse_aspect(std::string_view name);

}  // namespace assay
