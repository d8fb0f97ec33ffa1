#include "assay/results/store/encoding.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "assay/results/json.h"

namespace assay {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StageRecord, name, seconds, peak_bytes)

std::string encode(const std::map<std::string, std::string>& settings) { return json_text(json(settings)); }
std::string encode(const std::vector<double>& samples) { return json_text(json(samples)); }
std::string encode(const std::vector<StageRecord>& stages) { return json_text(json(stages)); }

std::string encode(const std::vector<TracePoint>& trace) {
  json rows = json::array();
  for (const TracePoint& point : trace)
    rows.push_back({point.seconds, point.total_bytes, point.anonymous_bytes});
  return json_text(rows);
}

std::map<std::string, std::string> decode_settings(std::string_view text) { return json::parse(text); }
std::vector<StageRecord> decode_stages(std::string_view text) { return json::parse(text); }

std::vector<double> decode_samples(std::string_view text) {
  std::vector<double> samples;
  for (const json& sample : json::parse(text))
    samples.push_back(sample.is_null() ? NAN : sample.get<double>());
  return samples;
}

std::vector<TracePoint> decode_trace(std::string_view text) {
  std::vector<TracePoint> trace;
  for (const json& row : json::parse(text)) trace.push_back({row.at(0), row.at(1), row.at(2)});
  return trace;
}

}  // namespace assay
