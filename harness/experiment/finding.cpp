#include "assay/harness/experiment/finding.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "assay/results/table.h"

namespace assay {

Effect Finding::change() const {
  const auto [estimate, low, high] = judgement.effect;
  if (metric.better == Better::lower) return judgement.effect;
  const auto inverse = [](double cost) { return 1 / (1 + cost) - 1; };
  return {inverse(estimate), inverse(high), inverse(low)};
}

std::string Finding::change_text() const {
  if (judgement.samples == 0) return "";
  const auto [estimate, low, high] = change();
  if (low == high) return format_change(estimate);
  if (std::isinf(high)) return format_change(estimate) + " [too few samples]";
  return format_change(estimate, low, high);
}

std::string Finding::verdict_text() const {
  const std::string name(to_string(verdict()));
  if (!allowed.empty()) return fmt::format("{}, allowed: {}", name, allowed);
  return advisory ? name + ", advisory" : name;
}

std::string Finding::describe() const {
  std::string text = fmt::format("{} of {} is {}", metric.name, cell, verdict_text());
  if (judgement.samples > 0) {
    text += fmt::format(": {} -> {}, {}", format_value(before, metric.unit), format_value(after, metric.unit),
                        change_text());
  }
  return printable(why.empty() ? text : text + "; " + why);
}

bool traced_before(const Finding& a, const Finding& b) {
  const auto rank = [](const Finding& finding) {
    return std::tuple(finding.is_status(), finding.metric.deterministic,
                      finding.metric.aspect == Aspect::memory, finding.judgement.effect.low);
  };
  return rank(a) > rank(b);
}

std::string_view banner(Verdict verdict) {
  return verdict == Verdict::worse ? "FAILED" : verdict == Verdict::inconclusive ? "INCONCLUSIVE" : "PASSED";
}

Verdict Comparison::verdict() const {
  if (std::ranges::any_of(findings, &Finding::is_regression)) return Verdict::worse;
  return std::ranges::any_of(findings, &Finding::is_undecided) ? Verdict::inconclusive : Verdict::same;
}

const Finding* Comparison::find(const std::string& cell, const std::string& metric) const {
  const auto found = std::ranges::find_if(findings, [&](const Finding& finding) {
    return finding.cell == cell && finding.metric.name == metric;
  });
  return found == findings.end() ? nullptr : &*found;
}

}  // namespace assay
