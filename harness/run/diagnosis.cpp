#include "assay/harness/run/diagnosis.h"

#include <nlohmann/json.hpp>

#include <limits>

#include "assay/results/json.h"

namespace assay {
namespace {

using nlohmann::json;

/// JSON has null in place of NaN.
double number(const json& value) {
  return value.is_null() ? std::numeric_limits<double>::quiet_NaN() : value.get<double>();
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MemoryPeaks, total, anonymous, file_backed)

void to_json(json& to, const Climate& climate) {
  to = {{"celsius", climate.celsius},
        {"clock_hz", climate.clock_hz},
        {"governor", climate.governor},
        {"battery_percent", climate.battery_percent},
        {"battery_status", climate.battery_status},
        {"throttled", climate.throttled},
        {"repeated", climate.repeated},
        {"sustained", climate.sustained}};
}

void from_json(const json& from, Climate& climate) {
  climate = {number(from.at("celsius")), number(from.at("clock_hz")),
             from.at("governor"),        number(from.at("battery_percent")),
             from.at("battery_status"),  from.at("throttled"),
             from.at("repeated"),        from.at("sustained")};
}

std::string to_json(const Diagnosis& diagnosis) {
  const json detail{{"block_errors", diagnosis.block_errors},
                    {"ranges", diagnosis.ranges},
                    {"resolved", diagnosis.resolved},
                    {"memory", diagnosis.memory},
                    {"reference_origin", diagnosis.reference_origin},
                    {"device", diagnosis.device},
                    {"cores", diagnosis.cores},
                    {"climates", diagnosis.climates}};
  return json_text(detail);
}

Diagnosis diagnosis_of(const CellRecord& record) {
  try {
    const json detail = json::parse(record.detail);
    Diagnosis diagnosis;
    for (const json& block : detail.at("block_errors")) {
      diagnosis.block_errors.emplace_back(block.at(0), number(block.at(1)));
    }
    for (const auto& [name, range] : detail.at("ranges").items()) diagnosis.ranges[name] = number(range);
    detail.at("resolved").get_to(diagnosis.resolved);
    detail.at("memory").get_to(diagnosis.memory);
    detail.at("reference_origin").get_to(diagnosis.reference_origin);
    diagnosis.device = detail.value("device", "");
    detail.value("cores", json::array()).get_to(diagnosis.cores);
    detail.value("climates", json::array()).get_to(diagnosis.climates);
    return diagnosis;
  } catch (const json::exception&) {
    return {};
  }
}

}  // namespace assay
