#include "assay/harness/nightly/alert_book.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "assay/harness/cache.h"
#include "assay/harness/supervision/command.h"
#include "assay/results/json.h"
#include "assay/results/table.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

constexpr double command_seconds = 120;

CommandResult tell(const std::vector<TrackedAlert>& group, const std::string& command) {
  const ScratchFolder scratch;
  const std::filesystem::path input = scratch.path() / "alerts.json";
  const std::string state(group.front().is_open() ? "new" : "fixed");
  write_file(input, json_text(Json{{"state", state}, {"text", headline(group)}, {"alerts", group}}) + "\n");
  // Commit subjects and cell names reach the command only as data, never as part of its line.
  return run_command(
      {.command = {"env", "ASSAY_ALERT=" + headline(group), "ASSAY_ALERT_STATE=" + state, "/bin/sh", "-c",
                   fmt::format("exec <{} >&2\n{}", shell_word(input.string()), command)},
       .limits = {.seconds = command_seconds}});
}

}  // namespace

void TrackedAlert::set_measurements(const Finding& finding) {
  if (finding.judgement.samples == 0) return;
  const Effect change = finding.change();
  before = finding.before;
  after = finding.after;
  effect = change.estimate;
  low = change.low;
  high = change.high;
}

std::string TrackedAlert::change_text() const {
  if (std::isnan(effect)) return "";
  return low == high ? format_change(effect) : format_change(effect, low, high);
}

std::vector<TrackedAlert> tracked_alerts(const Store& store, const std::string& matrix) {
  std::vector<TrackedAlert> tracked;
  for (const Alert& alert : alerts(store, matrix)) {
    Json detail = Json::parse(alert.detail, nullptr, false);
    if (!detail.is_object()) detail = Json::object();
    tracked.push_back(
        {alert, detail.value("base", ""), detail.value("searched", false), detail.value("told", false)});
  }
  return tracked;
}

void save(Store& store, TrackedAlert& alert) {
  alert.detail = json_text(Json{{"base", alert.base}, {"searched", alert.searched}, {"told", alert.told}});
  alert.id = save_alert(store, alert);
}

std::vector<std::vector<TrackedAlert>> group_by_cause(const std::vector<TrackedAlert>& alerts) {
  std::vector<std::vector<TrackedAlert>> groups;
  for (const TrackedAlert& alert : alerts) {
    auto group = std::ranges::find_if(groups, [&](const std::vector<TrackedAlert>& members) {
      const TrackedAlert& first = members.front();
      return first.state == alert.state && first.culprit == alert.culprit &&
             (!alert.culprit.empty() || first.cell == alert.cell);
    });
    if (group == groups.end()) group = groups.emplace(group);
    group->push_back(alert);
  }
  return groups;
}

std::string headline(const std::vector<TrackedAlert>& group) {
  const TrackedAlert& first = group.front();
  std::string text = fmt::format("{}: {} of {}", to_string(first.state), first.metric, first.cell);
  if (group.size() > 1) text += fmt::format(" and {} more", group.size() - 1);
  if (!first.culprit.empty())
    text += fmt::format(", from {} ({})", short_id(first.culprit), first.culprit_subject);
  return printable(text);
}

void to_json(Json& json, const TrackedAlert& alert) {
  json = {{"id", alert.id},
          {"state", to_string(alert.state)},
          {"matrix", alert.matrix},
          {"device", alert.device},
          {"cell", alert.cell},
          {"metric", alert.metric},
          {"before", alert.before},
          {"after", alert.after},
          {"change", {{"estimate", alert.effect}, {"low", alert.low}, {"high", alert.high}}},
          {"why", alert.cause},
          {"base", alert.base},
          {"culprit", alert.culprit},
          {"culprit_subject", alert.culprit_subject},
          {"muted_until", alert.is_muted() ? Json(iso_time(alert.muted_until)) : Json()}};
}

std::vector<std::string> tell_of_alerts(Store& store, const std::string& matrix, const std::string& device,
                                        const std::string& command) {
  std::vector<TrackedAlert> news = tracked_alerts(store, matrix);
  std::erase_if(news, [&](const TrackedAlert& alert) {
    return alert.device != device || alert.told == alert.is_open() || (alert.is_open() && alert.is_muted());
  });
  std::vector<std::string> failures;
  for (std::vector<TrackedAlert>& group : group_by_cause(news)) {
    const CommandResult result = tell(group, command);
    fmt::print(stderr, "{}", result.log);
    if (!result.succeeded) {
      failures.push_back(fmt::format("--on-alert {}, and will be tried again next time, for {}",
                                     result.ending, headline(group)));
      continue;
    }
    for (TrackedAlert& alert : group) {
      alert.told = alert.is_open();
      save(store, alert);
    }
  }
  return failures;
}

}  // namespace assay
