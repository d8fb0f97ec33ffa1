#pragma once

#include <string>
#include <vector>

#include "assay/harness/nightly/nightly.h"

namespace assay {

/// A table for each cause, under its headline.
std::string alerts_text(const std::vector<TrackedAlert>& alerts);

std::string nightly_text(const NightlyResult& result);
std::string nightly_markdown(const NightlyResult& result);

}  // namespace assay
