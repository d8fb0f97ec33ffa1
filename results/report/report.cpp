#include "assay/results/report/report.h"

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>

#include "assay/results/history/changes.h"
#include "assay/results/history/compare.h"
#include "assay/results/json.h"
#include "assay/results/report/page_files.h"
#include "assay/results/store/triage.h"

namespace assay {
namespace {

using nlohmann::json;

/// Base64 of the numbers' bytes, which the page views as a typed array when it needs them. That is a third
/// of the size of JSON's digits, and far quicker to write and to open.
template <class Number>
std::string packed(const std::vector<Number>& numbers) {
  static_assert(std::endian::native == std::endian::little);
  namespace iterators = boost::archive::iterators;
  using Base64 = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  const char* bytes = reinterpret_cast<const char*>(numbers.data());
  return {Base64(bytes), Base64(bytes + numbers.size() * sizeof(Number))};
}

json run_data(const RunRecord& run) {
  return {{"id", run.id},
          {"matrix", run.matrix},
          {"time", time_of(run)},
          {"commit", run.commit},
          {"subject", run.subject},
          {"edited", !run.uncommitted.empty()},
          {"link", commit_link_prefix(run.repository)}};
}

json metric_data(const Metric& metric) {
  return {{"name", metric.name},
          {"title", metric.title.empty() ? metric.name : metric.title},
          {"unit", metric.unit},
          {"higher", metric.better == Better::higher},
          {"floor", metric.floor},
          {"absoluteFloor", metric.absolute_floor},
          {"timed", is_emulated_timing(metric, {.emulator = "any"})}};
}

/// `breaks` are the entries whose conditions are unlike those before, with the reason.
json series_data(const History& history, const CellHistory& cell, const MetricHistory& series) {
  const Metric& metric = history.metrics[series.metric];
  json breaks = json::array();
  std::optional<std::uint32_t> previous;
  for (std::size_t i = 0; i < cell.entries.size(); ++i) {
    if (std::isnan(series.values[i])) continue;
    const std::uint32_t conditions = cell.entries[i].conditions;
    if (previous && *previous != conditions) {
      const std::string reason =
          unlike(metric, history.conditions[*previous], history.conditions[conditions]);
      if (!reason.empty()) breaks.push_back({{"entry", i}, {"reason", reason}});
    }
    previous = conditions;
  }
  return {{"metric", series.metric},
          {"values", packed(std::vector<float>(series.values.begin(), series.values.end()))},
          {"breaks", std::move(breaks)}};
}

/// `statuses` lists only the entries at which the status changes.
json cell_data(const History& history, const CellHistory& cell) {
  std::vector<std::uint32_t> runs;
  json statuses = json::array();
  for (std::size_t i = 0; i < cell.entries.size(); ++i) {
    runs.push_back(cell.entries[i].run);
    if (i > 0 && cell.entries[i].status == cell.entries[i - 1].status) continue;
    statuses.push_back({{"entry", i}, {"status", to_string(cell.entries[i].status)}});
  }
  json data{
      {"name", cell.name},      {"settings", cell.settings},
      {"device", cell.device},  {"emulator", history.conditions[cell.entries.back().conditions].emulator},
      {"stage", cell.stage},    {"message", cell.message},
      {"runs", packed(runs)},   {"statuses", std::move(statuses)},
      {"series", json::array()}};
  for (const MetricHistory& series : cell.series)
    data["series"].push_back(series_data(history, cell, series));
  return data;
}

json change_data(const ChangePoint& change) {
  return {{"cell", change.cell}, {"metric", change.metric}, {"previousRun", change.previous_run},
          {"run", change.run},   {"before", change.before}, {"after", change.after}};
}

json alert_data(const Alert& alert) {
  return {{"matrix", alert.matrix},
          {"device", alert.device},
          {"cell", alert.cell},
          {"metric", alert.metric},
          {"state", to_string(alert.state)},
          {"firstRun", alert.first_run},
          {"mutedUntil", alert.muted_until},
          {"before", alert.before},
          {"after", alert.after},
          {"effect", alert.effect},
          {"low", alert.low},
          {"high", alert.high},
          {"cause", alert.cause},
          {"culprit", alert.culprit},
          {"subject", alert.culprit_subject}};
}

json device_data(const StoredComparison& comparison, const HistoryFilter& filter) {
  const auto is_hidden = [&](const std::string& cell) { return filter.cell && !filter.cell(cell); };
  json rows = json::array();
  for (const auto& [cell, metric, before, after, interval, basis, verdict, note] : comparison.differences) {
    if (is_hidden(cell)) continue;
    const auto [low, high] = interval.value_or(ChangeInterval{NAN, NAN});
    rows.push_back({{"cell", cell},
                    {"metric", metric.name},
                    {"before", before},
                    {"after", after},
                    {"low", low},
                    {"high", high},
                    {"verdict", verdict},
                    {"note", note}});
  }
  std::vector<std::string> differing = comparison.accuracy_differs();
  std::erase_if(differing, is_hidden);
  return {{"first", comparison.device_a},
          {"device", comparison.device_b},
          {"rows", std::move(rows)},
          {"accuracyDiffers", differing},
          {"notes", comparison.notes}};
}

bool matches(const HistoryFilter& filter, const Alert& alert) {
  return (filter.device.empty() || filter.device == alert.device) &&
         (!filter.cell || filter.cell(alert.cell)) &&
         (filter.metric.empty() || filter.metric == alert.metric);
}

json page_data(const Store& store, const HistoryFilter& filter) {
  json data{{"written", unix_now()}};
  for (const char* list : {"runs", "metrics", "cells", "changes", "alerts", "baselines", "devices"})
    data[list] = json::array();
  History history;
  store.snapshot([&] {
    history = load_history(store, filter);
    for (const Alert& alert : alerts(store, filter.matrix)) {
      if (matches(filter, alert)) data["alerts"].push_back(alert_data(alert));
    }
    for (const Baseline& baseline : baselines(store)) data["baselines"].push_back(baseline.run_id);
    for (const StoredComparison& each : compare_devices(store, history))
      data["devices"].push_back(device_data(each, filter));
  });
  for (const RunRecord& run : history.runs) data["runs"].push_back(run_data(run));
  for (const Metric& metric : history.metrics) data["metrics"].push_back(metric_data(metric));
  for (const CellHistory& cell : history.cells) data["cells"].push_back(cell_data(history, cell));
  for (const ChangePoint& change : find_changes(history)) data["changes"].push_back(change_data(change));
  return data;
}

/// JSON without a "<", so that no text in it can end the element that holds it.
std::string inert(std::string_view text) {
  std::string escaped;
  for (std::size_t bracket = 0; (bracket = text.find('<')) != std::string_view::npos;
       text.remove_prefix(bracket + 1)) {
    escaped.append(text.substr(0, bracket)).append("\\u003c");
  }
  escaped.append(text);
  return escaped;
}

}  // namespace

std::string commit_link_prefix(std::string_view repository) {
  std::string_view scheme = "https";
  std::string address(repository);
  if (const std::size_t end = repository.find("://"); end != std::string_view::npos) {
    scheme = repository.substr(0, end);
    address.erase(0, end + 3);
    if (scheme == "ssh" || scheme == "git") {
      // Its port is not the web's.
      const std::size_t path = address.find('/');
      if (const std::size_t port = address.find(':'); port < path) address.erase(port, path - port);
      scheme = "https";
    }
  } else if (const std::size_t colon = address.find(':');
             colon < address.find('/') && address.find('.') < colon) {
    address[colon] = '/';  // git@host:path
  } else {
    return "";
  }
  if (scheme != "https" && scheme != "http") return "";
  if (const std::size_t at = address.rfind('@', address.find('/')); at != std::string::npos)
    address.erase(0, at + 1);
  if (address.ends_with('/')) address.pop_back();
  if (address.ends_with(".git")) address.resize(address.size() - 4);
  return fmt::format("{}://{}/commit/", scheme, address);
}

std::string report_html(const Store& store, const HistoryFilter& filter) {
  const std::array scripts{model_script(),  elements_script(), problems_script(), heat_map_script(),
                           charts_script(), devices_script(),  main_script()};
  return fmt::format(R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>Assay</title>
<style>{}</style>
</head>
<body>
{}
<script id="data" type="application/json">{}</script>
<script>{}</script>
<script type="module">{}</script>
</body>
</html>
)html",
                     page_style(), page_body(), inert(json_text(page_data(store, filter))), chart_library(),
                     fmt::join(scripts, "\n"));
}

}  // namespace assay
