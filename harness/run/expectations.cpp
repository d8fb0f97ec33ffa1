#include "assay/harness/run/expectations.h"

#include <fmt/format.h>

#include "assay/results/table.h"

namespace assay {
namespace {

/// Empty when it is met. NaN meets none.
std::string shortfall(const Expectation& expected, const Measurement& measured) {
  if (expected.at_most ? measured.value <= expected.bound : measured.value >= expected.bound) return "";
  return fmt::format("{} is {}, expected at {} {}", expected.metric,
                     format_value(measured.value, measured.metric.unit), expected.at_most ? "most" : "least",
                     format_value(expected.bound, measured.metric.unit));
}

}  // namespace

void check_expectations(const Cell& cell, CellRecord& record, Unmeasured unmeasured) {
  if (record.status != CellStatus::ok && record.status != CellStatus::failed_expectation) return;
  record.status = CellStatus::ok;
  std::vector<std::string> remarks;
  for (const Expectation& expected : cell.expectations) {
    const Measurement* measured = record.find(expected.metric);
    if (measured == nullptr && unmeasured == Unmeasured::passes) continue;
    const std::string remark =
        measured != nullptr ? shortfall(expected, *measured) : expected.metric + " was not measured";
    if (remark.empty()) continue;
    const bool emulated = measured != nullptr && is_emulated_timing(measured->metric, record.conditions);
    const bool advisory = emulated || cell.is_advisory(expected.metric);
    remarks.push_back(advisory ? remark + (emulated ? " (emulated)" : " (advisory)") : remark);
    if (!advisory) record.status = CellStatus::failed_expectation;
  }
  record.message = fmt::to_string(fmt::join(remarks, "; "));
}

}  // namespace assay
