#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "assay/harness/experiment/finding.h"
#include "assay/harness/git/repository.h"

namespace assay {

// Found by nlohmann's conversions. A number that is not finite becomes null.
void to_json(nlohmann::ordered_json& json, const Finding& finding);
void to_json(nlohmann::ordered_json& json, const Commit& commit);

/// As a run's or a probe's detail.
std::string encode_findings(const std::vector<Finding>& findings);

/// Restores all but the samples. Gives nothing for text that encode_findings() did not write.
std::vector<Finding> decode_findings(const std::string& text);

}  // namespace assay
