#pragma once

#include <map>
#include <string>
#include <vector>

#include "assay/harness/experiment/finding.h"
#include "assay/harness/run/runner.h"

// Why a cell got worse, for people. Each gives an empty string when it cannot tell.

namespace assay {

/// How a cell ended, such as "out of memory in export: ...".
std::string describe_ending(const CellRecord& record);

/// How much the stage's peak grew, and which kind of memory did.
std::string explain_memory(const Diagnosis& base, const Diagnosis& head, const std::string& stage);

/// The calibration range that moved most, and the first block whose error grew.
std::string explain_accuracy(const Diagnosis& base, const Diagnosis& head);

/// The operations that account for most of the added time, from their seconds in paired slices.
std::string explain_time(const BothSides<std::map<std::string, std::vector<double>>>& seconds);

/// The settings that the two workers resolved differently, such as a default that changed.
std::string changed_settings(const Diagnosis& base, const Diagnosis& head);

/// Joins the explanations that are not empty.
std::string join_reasons(std::vector<std::string> reasons);

}  // namespace assay
