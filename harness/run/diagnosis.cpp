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

std::string to_json(const Diagnosis& diagnosis) {
  const json detail{{"block_errors", diagnosis.block_errors},
                    {"ranges", diagnosis.ranges},
                    {"resolved", diagnosis.resolved},
                    {"memory", diagnosis.memory},
                    {"reference_origin", diagnosis.reference_origin}};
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
    return diagnosis;
  } catch (const json::exception&) {
    return {};
  }
}

}  // namespace assay
