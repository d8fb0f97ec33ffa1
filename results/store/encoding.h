#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "assay/results/record.h"

namespace assay {

// The database's JSON columns. They are text, so that users can read them with SQLite's json_each.

/// Equal settings give equal text.
std::string encode(const std::map<std::string, std::string>& settings);
/// A sample that is not finite is written as null, and read back as NaN.
std::string encode(const std::vector<double>& samples);
std::string encode(const std::vector<StageRecord>& stages);
std::string encode(const std::vector<TracePoint>& trace);

std::map<std::string, std::string> decode_settings(std::string_view text);
std::vector<double> decode_samples(std::string_view text);
std::vector<StageRecord> decode_stages(std::string_view text);
std::vector<TracePoint> decode_trace(std::string_view text);

}  // namespace assay
