#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "assay/results/history/compare.h"
#include "assay/results/json.h"
#include "assay/results/table.h"

namespace assay {
namespace {

std::string verdict_text(const StoredDifference& difference) {
  return difference.is_tentative() ? difference.verdict + '?' : difference.verdict;
}

/// Of B to A; NaN where that would mean nothing.
double ratio_of(const StoredDifference& difference) {
  return difference.verdict == "emulated" ? NAN : 1 + relative_change(difference.before, difference.after);
}

/// What a user chooses a device by is shown even when it is the same on both.
bool is_headline(const Metric& metric) {
  return metric.name == "prefill_tok_s" || metric.name == "decode_tok_s" ||
         metric.name == "sustained_tok_s" || metric.name == "ttft_ms" || metric.name == "run_peak_bytes";
}

Table devices_table(const StoredComparison& comparison, bool all) {
  Table table({{"cell"},
               {"metric"},
               {comparison.device_a, Align::right},
               {comparison.device_b, Align::right},
               {"B / A", Align::right},
               {"95% interval"},
               {"from"},
               {"B is"},
               {"note"}});
  for (const StoredDifference& difference : comparison.differences) {
    const auto& [cell, metric, before, after, interval, basis, verdict, note] = difference;
    if (verdict == "same" && !all && !is_headline(metric)) continue;
    const auto value = [&](double number) {
      return std::isnan(number) ? "" : format_value(number, difference.metric.unit);
    };
    const double ratio = ratio_of(difference);
    table.add({cell, metric.name, value(before), value(after),
               std::isnan(ratio) ? "" : fmt::format("{:.3g}x", ratio),
               interval ? fmt::format("{:.3g} to {:.3g}", 1 + interval->low, 1 + interval->high) : "", basis,
               verdict_text(difference), note});
  }
  return table;
}

Table differences_table(const StoredComparison& comparison, bool all) {
  if (!comparison.device_a.empty()) return devices_table(comparison, all);
  Table table({{"cell"},
               {"metric"},
               {"A", Align::right},
               {"B", Align::right},
               {"change", Align::right},
               {"95% interval"},
               {"from"},
               {"verdict"},
               {"note"}});
  for (const StoredDifference& difference : comparison.differences) {
    const auto& [cell, metric, before, after, interval, basis, verdict, note] = difference;
    const bool unmoved = verdict == "same" || (verdict == "inconclusive" && !metric.differs(before, after));
    if (unmoved && !all) continue;
    if (metric.name == "status") {
      table.add({cell, metric.name, "", "", "", "", "", verdict, note});
      continue;
    }
    table.add(
        {cell, metric.name, format_value(before, metric.unit), format_value(after, metric.unit),
         format_change(relative_change(before, after)),
         interval ? fmt::format("{} to {}", format_change(interval->low), format_change(interval->high)) : "",
         basis, verdict_text(difference), note});
  }
  return table;
}

/// The count of each verdict, then the notes.
std::string summary_of(const StoredComparison& comparison, std::string (*escape)(std::string_view)) {
  std::vector<std::string> counts;
  for (const char* verdict : {"worse", "better", "inconclusive", "unlike", "emulated", "same"}) {
    const auto count = std::ranges::count(comparison.differences, verdict, &StoredDifference::verdict);
    if (count > 0) counts.push_back(fmt::format("{} {}", count, verdict));
  }
  std::string text = counts.empty() ? "No metric was measured on both sides.\n"
                                    : fmt::format("{}.\n", fmt::join(counts, ", "));
  if (!comparison.device_a.empty()) {
    for (const std::string& cell : comparison.accuracy_differs())
      text += fmt::format("Accuracy differs between the devices in {}.\n", escape(cell));
  }
  for (const std::string& note : comparison.notes) text += note + '\n';
  return text;
}

}  // namespace

std::string comparison_text(const StoredComparison& comparison, bool all) {
  const Table table = differences_table(comparison, all);
  return fmt::format("A: {}\nB: {}\n\n{}{}", printable(comparison.a), printable(comparison.b),
                     table.empty() ? "" : table.text() + '\n', summary_of(comparison, printable));
}

std::string comparison_markdown(const StoredComparison& comparison, bool all) {
  const Table table = differences_table(comparison, all);
  return fmt::format("- A: {}\n- B: {}\n\n{}{}", escape_markdown(comparison.a), escape_markdown(comparison.b),
                     table.empty() ? "" : table.markdown() + '\n', summary_of(comparison, escape_markdown));
}

std::string comparison_json(const StoredComparison& comparison) {
  using Json = nlohmann::ordered_json;
  Json differences = Json::array();
  for (const StoredDifference& difference : comparison.differences) {
    const auto& [cell, metric, before, after, interval, basis, verdict, note] = difference;
    const auto [low, high] = interval.value_or(ChangeInterval{NAN, NAN});
    differences.push_back({{"cell", cell},
                           {"metric", metric.name},
                           {"unit", metric.unit},
                           {"before", before},
                           {"after", after},
                           {"change", relative_change(before, after)},
                           {"ratio", ratio_of(difference)},
                           {"low", low},
                           {"high", high},
                           {"basis", basis},
                           {"verdict", verdict},
                           {"note", note}});
  }
  const Json document{{"a", comparison.a},
                      {"b", comparison.b},
                      {"notes", comparison.notes},
                      {"differences", differences},
                      {"accuracy_differs", comparison.accuracy_differs()}};
  return json_text(document, 2) + '\n';
}

}  // namespace assay
