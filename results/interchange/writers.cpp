#include "assay/results/interchange/writers.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "assay/results/interchange/formats.h"
#include "assay/results/json.h"
#include "assay/results/statistics/summary.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;
using Cells = std::vector<CellRecord>;

std::string document(const Json& value) { return json_text(value, 2) + '\n'; }

/// A measurement's finite repetitions, or its one value. Accuracy's windows are no repetitions.
std::vector<double> repetitions_of(const Measurement& measurement) {
  std::vector<double> values = measurement.samples;
  if (values.empty() || measurement.metric.deterministic) values = {measurement.value};
  std::erase_if(values,
                [&](double value) { return !std::isfinite(value) || !std::isfinite(measurement.value); });
  return values;
}

Json run_object(const RunRecord& run) {
  return {{"run", run.id},
          {"kind", to_string(run.kind)},
          {"matrix", run.matrix},
          {"started", run.started},
          {"finished", run.finished},
          {"commit", run.commit},
          {"subject", run.subject},
          {"commit_time", run.commit_time},
          {"repository", run.repository},
          {"uncommitted", run.uncommitted},
          {"device", run.device},
          {"os", run.os}};
}

Json cell_object(const CellRecord& cell) {
  Json metrics = Json::object();
  for (const auto& [metric, value, samples] : cell.measurements) {
    metrics[metric.name] = {
        {"value", value}, {"unit", metric.unit}, {"better", to_string(metric.better)}, {"samples", samples}};
  }
  const Conditions& conditions = cell.conditions;
  return {
      {"cell", cell.name},           {"settings", cell.settings},         {"status", to_string(cell.status)},
      {"stage", cell.stage},         {"message", cell.message},           {"device", conditions.device},
      {"os", conditions.os},         {"threads", conditions.threads},     {"text", conditions.text},
      {"method", conditions.method}, {"reference", conditions.reference}, {"emulator", conditions.emulator},
      {"metrics", metrics}};
}

/// Each repetition as a duration, a rate becoming the time for one item; none for other metrics.
std::vector<double> nanoseconds_of(const Measurement& measurement) {
  const std::optional<double> unit = nanoseconds_in(measurement.metric.unit);
  if (!unit && !measurement.metric.unit.ends_with("/s")) return {};
  std::vector<double> times = repetitions_of(measurement);
  for (double& time : times) time = unit ? time * *unit : 1e9 / time;
  std::erase_if(times, [](double time) { return !std::isfinite(time); });
  return times;
}

struct Benchmark {
  std::string name;
  std::vector<double> real;
  std::vector<double> cpu;
  Json extra = Json::object();
};

/// One benchmark for each timing of a cell. Its other metrics ride on the first, as counters.
std::vector<Benchmark> benchmarks_of(const std::string& name, const CellRecord& cell) {
  std::vector<Benchmark> benchmarks;
  Json counters = Json::object();
  const Measurement* cpu = cell.find("real_time") != nullptr ? cell.find("cpu_time") : nullptr;
  for (const Measurement& measurement : cell.measurements) {
    const std::vector<double> times = nanoseconds_of(measurement);
    if (times.empty()) {
      if (std::isfinite(measurement.value)) counters[measurement.metric.name] = measurement.value;
    } else if (measurement.metric.name == "real_time") {
      benchmarks.push_back({name, times, cpu != nullptr ? nanoseconds_of(*cpu) : times});
    } else if (&measurement != cpu) {
      benchmarks.push_back({fmt::format("{}/{}", name, measurement.metric.name), times, times});
    }
  }
  if (benchmarks.empty() && !counters.empty()) benchmarks.push_back({name, {0}, {0}});
  if (!benchmarks.empty()) benchmarks.front().extra = counters;
  if (is_failure(cell.status)) {
    const std::string message = fmt::format("{}: {}", to_string(cell.status), cell.message);
    benchmarks.push_back(
        {name + "/status", {0}, {0}, {{"error_occurred", true}, {"error_message", message}}});
  }
  return benchmarks;
}

std::string github_action_json(const RunRecord& run, const Cells& cells, Better better) {
  Json entries = Json::array();
  for (const CellRecord& cell : cells) {
    for (const Measurement& measurement : cell.measurements) {
      const std::vector<double> values = repetitions_of(measurement);
      if (measurement.metric.better != better || values.empty()) continue;
      Json entry{{"name", fmt::format("{} {}", name_in_run(run, cell), measurement.metric.name)},
                 {"unit", measurement.metric.unit},
                 {"value", measurement.value}};
      if (values.size() > 1) {
        entry["range"] = fmt::format("± {:.3g}", std::sqrt(variance_of(values)));
        entry["extra"] = fmt::format("median of {}", values.size());
      }
      entries.push_back(std::move(entry));
    }
  }
  return document(entries);
}

Json pytorch_record(const RunRecord& run, const CellRecord& cell, Json metric) {
  const auto setting = [&](const std::string& key, const std::string& otherwise) {
    return cell.settings.contains(key) ? cell.settings.at(key) : otherwise;
  };
  Json extra = cell.settings;
  extra["cell"] = cell.name;
  return {{"benchmark",
           {{"name", "Assay " + run.matrix},
            {"mode", "inference"},
            {"dtype", setting("dtype", "")},
            {"extra_info", extra}}},
          {"model",
           {{"name", setting("model", cell.name)},
            {"type", "OSS model"},
            {"backend", setting("backend", "")},
            {"origins", Json::array()}}},
          {"metric", std::move(metric)},
          {"runners", Json::array({{{"name", cell.conditions.device}, {"type", cell.conditions.os}}})}};
}

}  // namespace

std::string assay_json(const RunRecord& run, const Cells& cells) {
  Json object = run_object(run);
  object["cells"] = Json::array();
  for (const CellRecord& cell : cells) object["cells"].push_back(cell_object(cell));
  return document(object);
}

std::string runs_json(const std::vector<RunRecord>& runs) {
  Json list = Json::array();
  for (const RunRecord& run : runs) list.push_back(run_object(run));
  return document(list);
}

std::string google_benchmark_json(const RunRecord& run, const Cells& cells) {
  Json rows = Json::array();
  int family = 0;
  for (const CellRecord& cell : cells) {
    for (const Benchmark& benchmark : benchmarks_of(name_in_run(run, cell), cell)) {
      for (std::size_t i = 0; i < benchmark.real.size(); ++i) {
        Json row{{"name", benchmark.name},
                 {"family_index", family},
                 {"per_family_instance_index", 0},
                 {"run_name", benchmark.name},
                 {"run_type", "iteration"},
                 {"repetitions", benchmark.real.size()},
                 {"repetition_index", i},
                 {"threads", std::max(1, cell.conditions.threads)},
                 {"iterations", 1},
                 {"real_time", benchmark.real[i]},
                 {"cpu_time", i < benchmark.cpu.size() ? benchmark.cpu[i] : benchmark.real[i]},
                 {"time_unit", "ns"}};
        for (const auto& [key, value] : benchmark.extra.items()) row.emplace(key, Json(value));
        rows.push_back(std::move(row));
      }
      ++family;
    }
  }
  const Json context{{"date", iso_time(run.started)}, {"host_name", run.device}, {"executable", "assay"},
                     {"commit", run.commit},          {"caches", Json::array()}, {"json_schema_version", 1}};
  return document({{"context", context}, {"benchmarks", rows}});
}

std::string bencher_json(const RunRecord& run, const Cells& cells) {
  Json benchmarks = Json::object();
  for (const CellRecord& cell : cells) {
    for (const Measurement& measurement : cell.measurements) {
      const std::vector<double> values = repetitions_of(measurement);
      if (values.empty()) continue;
      Json& measure = benchmarks[name_in_run(run, cell)][measurement.metric.name];
      measure["value"] = measurement.value;
      if (values.size() == 1) continue;
      measure["lower_value"] = std::ranges::min(values);
      measure["upper_value"] = std::ranges::max(values);
    }
  }
  return document(benchmarks);
}

std::string github_action_smaller_json(const RunRecord& run, const Cells& cells) {
  return github_action_json(run, cells, Better::lower);
}

std::string github_action_bigger_json(const RunRecord& run, const Cells& cells) {
  return github_action_json(run, cells, Better::higher);
}

std::string pytorch_json(const RunRecord& run, const Cells& cells) {
  Json records = Json::array();
  const auto add = [&](const CellRecord& cell, const std::string& name, const std::vector<double>& values,
                       const Json& extra) {
    records.push_back(
        pytorch_record(run, cell, {{"name", name}, {"benchmark_values", values}, {"extra_info", extra}}));
  };
  for (const CellRecord& cell : cells) {
    for (const Measurement& measurement : cell.measurements) {
      const std::vector<double> values = repetitions_of(measurement);
      if (!values.empty()) add(cell, measurement.metric.name, values, {{"unit", measurement.metric.unit}});
    }
    if (is_failure(cell.status)) {
      add(cell, "FAILURE_REPORT", {0},
          {{"status", to_string(cell.status)}, {"stage", cell.stage}, {"message", cell.message}});
    }
  }
  return document(records);
}

}  // namespace assay
