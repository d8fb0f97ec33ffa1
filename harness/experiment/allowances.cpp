#include "assay/harness/experiment/allowances.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "assay/harness/experiment/question.h"
#include "assay/harness/matrix/name_filter.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t max_file_bytes = 4 << 20;

void validate(const Allowance& allowance) {
  name_filter(allowance.filter);
  if (allowance.metric.empty()) throw InputError("an allowance needs a metric");
  if (allowance.reason.find_first_not_of(" \t\n") == std::string::npos)
    throw InputError("an allowance needs a reason");
  if (!std::isfinite(allowance.up_to) || allowance.up_to < 0)
    throw InputError("an allowance needs a bound of 0% or more");
}

std::vector<Allowance> parse(const std::string& text, const std::string& origin) {
  const auto refuse_nesting = [](int depth, Json::parse_event_t, const Json&) {
    return depth <= 2 ? true : throw InputError("it must be a list of flat objects");
  };
  try {
    if (text.size() > max_file_bytes) throw InputError("it is larger than {} bytes", max_file_bytes);
    std::vector<Allowance> allowances;
    for (const Json& entry : Json::parse(text, refuse_nesting).get<Json::array_t>()) {
      allowances.push_back({entry.at("filter"), entry.at("metric"),
                            entry.at("up_to_percent").get<double>() / 100, entry.at("reason"),
                            entry.value("added", "")});
      validate(allowances.back());
    }
    return allowances;
  } catch (const Json::exception& error) {
    throw InputError("{}: {}", origin, error.what());
  } catch (const InputError& error) {
    throw InputError("{}: {}", origin, error.what());
  }
}

std::vector<Allowance> allowances_at(const Repository& repository, const Commit& commit) {
  return parse(repository.file_at(commit, allowances_file).value_or("[]"),
               allowances_file + " in " + commit.label());
}

}  // namespace

std::vector<Allowance> allowances_between(const Repository& repository, const Commit& base,
                                          const Commit& head) {
  std::vector<Allowance> fresh = allowances_at(repository, head);
  if (fresh.empty()) return fresh;
  try {
    // Rewording a spent allowance does not renew it.
    for (const Allowance& spent : allowances_at(repository, base)) {
      std::erase_if(fresh, [&](Allowance allowance) {
        if (!spent.added.empty()) allowance.reason = spent.reason;
        return allowance == spent;
      });
    }
  } catch (const InputError& error) {
    // The change that mends the file must be able to pass, but not on allowances that may be spent.
    fmt::print(stderr, "note: no allowance applies, because of {}\n", error.what());
    fresh.clear();
  }
  return fresh;
}

void add_allowance(const std::filesystem::path& file, const Allowance& allowance) {
  validate(allowance);
  const std::string text = std::filesystem::exists(file) ? read_text(file, max_file_bytes) : "[]";
  parse(text, file.string());
  Json entries = Json::parse(text);
  entries.push_back({{"filter", allowance.filter},
                     {"metric", allowance.metric},
                     {"up_to_percent", std::round(allowance.up_to * 1e4) / 100},
                     {"reason", allowance.reason},
                     {"added", allowance.added}});
  write_file(file, entries.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

std::optional<Allowance> allowance_for(const std::vector<Allowance>& allowances, const std::string& cell,
                                       const Metric& metric) {
  std::optional<Allowance> total;
  for (const Allowance& allowance : allowances) {
    if (!names_metric(allowance.metric, metric) || !name_filter(allowance.filter)(cell)) continue;
    if (total) {
      total->up_to = (1 + total->up_to) * (1 + allowance.up_to) - 1;
      total->reason += "; " + allowance.reason;
    } else {
      total = allowance;
    }
  }
  return total;
}

}  // namespace assay
