#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "assay/results/history/compare.h"
#include "assay/results/json.h"
#include "assay/results/table.h"

namespace assay {
namespace {

Table differences_table(const StoredComparison& comparison, bool all) {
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
         basis, difference.is_tentative() ? verdict + '?' : verdict, note});
  }
  return table;
}

/// The count of each verdict, then the notes.
std::string summary_of(const StoredComparison& comparison) {
  std::vector<std::string> counts;
  for (const char* verdict : {"worse", "better", "inconclusive", "unlike", "same"}) {
    const auto count = std::ranges::count(comparison.differences, verdict, &StoredDifference::verdict);
    if (count > 0) counts.push_back(fmt::format("{} {}", count, verdict));
  }
  std::string text = counts.empty() ? "No metric was measured on both sides.\n"
                                    : fmt::format("{}.\n", fmt::join(counts, ", "));
  for (const std::string& note : comparison.notes) text += note + '\n';
  return text;
}

}  // namespace

std::string comparison_text(const StoredComparison& comparison, bool all) {
  const Table table = differences_table(comparison, all);
  return fmt::format("A: {}\nB: {}\n\n{}{}", printable(comparison.a), printable(comparison.b),
                     table.empty() ? "" : table.text() + '\n', summary_of(comparison));
}

std::string comparison_markdown(const StoredComparison& comparison, bool all) {
  const Table table = differences_table(comparison, all);
  return fmt::format("- A: {}\n- B: {}\n\n{}{}", escape_markdown(comparison.a), escape_markdown(comparison.b),
                     table.empty() ? "" : table.markdown() + '\n', summary_of(comparison));
}

std::string comparison_json(const StoredComparison& comparison) {
  using Json = nlohmann::ordered_json;
  Json differences = Json::array();
  for (const auto& [cell, metric, before, after, interval, basis, verdict, note] : comparison.differences) {
    const auto [low, high] = interval.value_or(ChangeInterval{NAN, NAN});
    differences.push_back({{"cell", cell},
                           {"metric", metric.name},
                           {"unit", metric.unit},
                           {"before", before},
                           {"after", after},
                           {"change", relative_change(before, after)},
                           {"low", low},
                           {"high", high},
                           {"basis", basis},
                           {"verdict", verdict},
                           {"note", note}});
  }
  const Json document{
      {"a", comparison.a}, {"b", comparison.b}, {"notes", comparison.notes}, {"differences", differences}};
  return json_text(document, 2) + '\n';
}

}  // namespace assay
