#include "assay/harness/gate/gate_report.h"

#include <fmt/core.h>
#include <pugixml.hpp>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "assay/results/table.h"
#include "assay/runtime/platform/environment.h"

namespace assay {
namespace {

// GitHub drops a step summary of more than 1 MiB.
constexpr std::size_t max_summary_rows = 300;
constexpr std::size_t max_why_bytes = 600;

std::string headline(const GateResult& result) {
  const std::vector<Finding>& findings = result.comparison.findings;
  const auto regressions = std::ranges::count_if(findings, &Finding::is_regression);
  const auto undecided = std::ranges::count_if(findings, &Finding::is_undecided);
  return fmt::format("{}: {} worse, {} better, {} the same, {} inconclusive",
                     banner(result.comparison.verdict()), regressions,
                     std::ranges::count(findings, Verdict::better, &Finding::verdict),
                     std::ranges::count(findings, Verdict::same, &Finding::verdict), undecided);
}

std::string scope(const GateResult& result) {
  return fmt::format("{} against {}, on {} in {}", result.head.label(), result.base.label(),
                     printable(result.matrix), format_value(result.seconds, "s"));
}

/// What blocks comes first.
std::vector<Finding> changes(const Comparison& comparison) {
  std::vector<Finding> changed = comparison.findings;
  std::erase_if(changed, [](const Finding& finding) { return finding.verdict() == Verdict::same; });
  std::ranges::stable_sort(changed, std::greater(), [](const Finding& finding) {
    return std::pair(finding.is_regression(), finding.is_undecided());
  });
  return changed;
}

std::vector<std::string> notes(const Comparison& comparison) {
  std::vector<std::string> lines = comparison.notes;
  const auto failing = std::ranges::count_if(comparison.records[head_side], [&](const CellRecord& record) {
    return is_failure(record.status) &&
           comparison.find(record.name, status_metric.name)->verdict() == Verdict::same;
  });
  if (failing > 0)
    lines.push_back(fmt::format("cells that already failed at the base, and do not block: {}", failing));
  if (comparison.verdict() == Verdict::inconclusive && !comparison.records[head_side].empty()) {
    lines.emplace_back(
        "inconclusive is not a pass: timings need a larger --budget or a quieter machine, accuracy more "
        "windows");
  }
  return lines;
}

std::string brief(const std::string& why) {
  const std::string line = why.substr(0, why.find('\n'));
  return printable(line.size() > max_why_bytes ? line.substr(0, max_why_bytes) + "..." : line);
}

std::vector<std::string> row(const Finding& finding) {
  const auto value = [&](double number) {
    return finding.judgement.samples == 0 ? "" : format_value(number, finding.metric.unit);
  };
  return {finding.cell,         finding.metric.name,   value(finding.before),
          value(finding.after), finding.change_text(), finding.verdict_text()};
}

std::vector<Column> columns() {
  return {{"cell"}, {"metric"}, {"base", Align::right}, {"head", Align::right}, {"change"}, {"verdict"}};
}

void add_test_case(pugi::xml_node suite, const Finding& finding) {
  pugi::xml_node test = suite.append_child("testcase");
  test.append_attribute("classname") = printable(finding.cell).c_str();
  test.append_attribute("name") = printable(finding.cell + " " + finding.metric.name).c_str();
  const bool blocks = finding.is_regression() || finding.is_undecided();
  pugi::xml_node body = test.append_child(finding.is_regression() ? "failure"
                                          : blocks                ? "error"
                                                                  : "system-out");
  if (blocks) body.append_attribute("message") = finding.describe().c_str();
  body.text() = finding.describe().c_str();
}

}  // namespace

std::string gate_text(const GateResult& result) {
  Table table(columns());
  std::vector<std::string> reasons;
  for (const Finding& finding : changes(result.comparison)) {
    table.add(row(finding));
    const std::string reason = fmt::format("{}: {}\n", printable(finding.cell), brief(finding.why));
    if (!finding.why.empty() && std::ranges::count(reasons, reason) == 0) reasons.push_back(reason);
  }
  std::string text = table.empty() ? "" : table.text() + "\n";
  for (const std::string& reason : reasons) text += reason;
  for (const std::string& note : notes(result.comparison)) text += "note: " + printable(note) + "\n";
  return fmt::format("{}{}\n{}\n", text, scope(result), headline(result));
}

std::string gate_markdown(const GateResult& result) {
  std::vector<Column> with_why = columns();
  with_why.push_back({"why"});
  Table table(with_why);
  const std::vector<Finding> changed = changes(result.comparison);
  for (std::size_t i = 0; i < std::min(changed.size(), max_summary_rows); ++i) {
    std::vector<std::string> cells = row(changed[i]);
    cells.push_back(brief(changed[i].why));
    table.add(cells);
  }
  std::string text =
      fmt::format("## Assay gate {}\n\n{}\n\n", headline(result), escape_markdown(scope(result)));
  if (!table.empty()) text += table.markdown() + "\n";
  if (changed.size() > max_summary_rows)
    text += fmt::format("And {} more.\n\n", changed.size() - max_summary_rows);
  for (const std::string& note : notes(result.comparison)) text += "- " + escape_markdown(note) + "\n";
  return text;
}

std::string gate_junit(const GateResult& result) {
  const std::vector<Finding>& findings = result.comparison.findings;
  pugi::xml_document document;
  pugi::xml_node suite = document.append_child("testsuites").append_child("testsuite");
  suite.append_attribute("name") = printable("assay gate " + result.matrix).c_str();
  suite.append_attribute("tests") = findings.size();
  suite.append_attribute("failures") = std::ranges::count_if(findings, &Finding::is_regression);
  suite.append_attribute("errors") = std::ranges::count_if(findings, &Finding::is_undecided);
  suite.append_attribute("skipped") = 0;
  suite.append_attribute("time") = fmt::format("{:.3f}", result.seconds).c_str();
  for (const Finding& finding : findings) add_test_case(suite, finding);
  suite.append_child("system-out").text() = scope(result).c_str();
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

void append_step_summary(const std::string& markdown) {
  const std::string path = environment("GITHUB_STEP_SUMMARY");
  if (path.empty()) return;
  if (!(std::ofstream(path, std::ios::app) << markdown << "\n" << std::flush)) {
    throw std::runtime_error(fmt::format("cannot write the step summary {}", path));
  }
}

}  // namespace assay
