#include "assay/harness/nightly/nightly_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/results/table.h"

namespace assay {
namespace {

Table table_of(const std::vector<TrackedAlert>& group) {
  Table table({{"device"}, {"cell"}, {"metric"}, {"change"}, {"muted until"}, {"why"}});
  for (const TrackedAlert& alert : group) {
    table.add({alert.device, alert.cell, alert.metric, alert.change_text(),
               alert.is_muted() ? format_time(alert.muted_until) : "",
               alert.cause.substr(0, alert.cause.find('\n'))});
  }
  return table;
}

std::string summary(const NightlyResult& result) {
  const auto count = [&](AlertState state) {
    return std::ranges::count(result.alerts, state, &Alert::state);
  };
  return fmt::format("{}: {} new, {} ongoing and {} fixed alerts in {} cells of {} at {}",
                     banner(result.verdict()), count(AlertState::fresh), count(AlertState::ongoing),
                     count(AlertState::fixed), result.cells, printable(result.matrix), result.head.label());
}

std::vector<std::string> remarks(const NightlyResult& result) {
  std::vector<std::string> lines;
  lines.reserve(result.unfinished.size() + result.notes.size());
  for (const std::string& line : result.unfinished) lines.push_back("unfinished: " + line);
  for (const std::string& line : result.notes) lines.push_back("note: " + line);
  return lines;
}

}  // namespace

std::string alerts_text(const std::vector<TrackedAlert>& alerts) {
  std::string text;
  for (const auto& group : group_by_cause(alerts))
    text += fmt::format("{}\n{}\n", headline(group), table_of(group).text());
  return text;
}

std::string nightly_text(const NightlyResult& result) {
  std::string text = alerts_text(result.alerts);
  for (const std::string& line : remarks(result)) text += printable(line) + "\n";
  return text + summary(result) + "\n";
}

std::string nightly_markdown(const NightlyResult& result) {
  std::string text = fmt::format("## Assay nightly {}\n\n", escape_markdown(summary(result)));
  for (const auto& group : group_by_cause(result.alerts)) {
    text += fmt::format("### {}\n\n{}\n", escape_markdown(headline(group)), table_of(group).markdown());
  }
  for (const std::string& line : remarks(result)) text += "- " + escape_markdown(line) + "\n";
  return text;
}

}  // namespace assay
