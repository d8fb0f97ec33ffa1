#pragma once

#include <string>

#include "assay/harness/gate/gate.h"

// A gate's result for each of its readers. Text and Markdown list only what changed.

namespace assay {

std::string gate_text(const GateResult& result);
std::string gate_markdown(const GateResult& result);

/// One test case for each metric of each cell.
std::string gate_junit(const GateResult& result);

/// Adds to the GitHub Actions step summary, if there is one.
void append_step_summary(const std::string& markdown);

}  // namespace assay
