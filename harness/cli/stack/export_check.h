#pragma once

#include <vector>

#include "assay/exporters/calibration/calibration.h"
#include "assay/exporters/check/check.h"
#include "assay/harness/cli/stack/output.h"
#include "assay/runtime/tokenizer/tokenizer.h"

// What `assay export` checks a calibrated program on, and how it shows the result.
namespace assay {

/// At most `count` tokens from the start of a bundled text: one that shares no passage with the calibration,
/// if there is one.
std::vector<Token> held_out_tokens(const Tokenizer& tokenizer, const Calibration& calibration, int count);

void print_check(const CheckReport& report);
Json check_json(const CheckReport& report);

}  // namespace assay
