#include "assay/harness/experiment/finding_json.h"

#include <nlohmann/json.hpp>

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

double number(const Json& json, double otherwise) {
  return json.is_number() ? json.get<double>() : otherwise;
}

Finding decode(const Json& json) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  Finding finding{.cell = json.at("cell"),
                  .metric = {.name = json.at("metric"),
                             .unit = json.at("unit"),
                             .better = parse_better(json.at("better").get<std::string>()),
                             .aspect = parse_aspect(json.at("aspect").get<std::string>()),
                             .deterministic = json.at("deterministic"),
                             .floor = json.at("floor")},
                  .before = number(json.at("before"), Finding::unknown),
                  .after = number(json.at("after"), Finding::unknown),
                  .why = json.at("why"),
                  .advisory = json.at("advisory"),
                  .allowed = json.at("allowed")};
  for (const Verdict verdict : {Verdict::same, Verdict::better, Verdict::worse}) {
    if (json.at("verdict") == to_string(verdict)) finding.judgement.verdict = verdict;
  }
  finding.judgement.samples = json.at("samples");
  if (const Json& cost = json.at("cost"); !cost.is_null()) {
    finding.judgement.effect = {number(cost.at("estimate"), infinity), number(cost.at("low"), infinity),
                                number(cost.at("high"), infinity)};
  }
  return finding;
}

}  // namespace

void to_json(Json& json, const Finding& finding) {
  const auto interval = [&](const Effect& effect) {
    if (finding.judgement.samples == 0) return Json();
    return Json{{"estimate", effect.estimate}, {"low", effect.low}, {"high", effect.high}};
  };
  json = {{"cell", finding.cell},
          {"metric", finding.metric.name},
          {"verdict", to_string(finding.verdict())},
          {"before", finding.before},
          {"after", finding.after},
          {"change", interval(finding.change())},
          {"cost", interval(finding.judgement.effect)},
          {"why", finding.why},
          {"advisory", finding.advisory},
          {"allowed", finding.allowed},
          {"unit", finding.metric.unit},
          {"better", to_string(finding.metric.better)},
          {"aspect", to_string(finding.metric.aspect)},
          {"deterministic", finding.metric.deterministic},
          {"floor", finding.metric.floor},
          {"samples", finding.judgement.samples},
          {"log_ratios", finding.log_ratios}};
}

void to_json(Json& json, const Commit& commit) {
  json = {{"commit", commit.snapshot ? commit.parents.at(0) : commit.id},
          {"subject", commit.subject},
          {"author", commit.author},
          {"uncommitted", commit.snapshot}};
}

std::string encode_findings(const std::vector<Finding>& findings) {
  return Json{{"findings", findings}}.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::vector<Finding> decode_findings(const std::string& text) {
  std::vector<Finding> findings;
  try {
    const Json detail = Json::parse(text);
    for (const Json& entry : detail.at("findings")) findings.push_back(decode(entry));
  } catch (const Json::exception&) {
    findings.clear();
  }
  return findings;
}

}  // namespace assay
