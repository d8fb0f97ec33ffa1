#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>
#include <sstream>

#include "assay/results/interchange/readers.h"
#include "assay/results/statistics/summary.h"
#include "assay/results/table.h"

namespace assay {
namespace {

using nlohmann::json;

/// Refuses deep nesting, and writes null for the NaN and Infinity that Google Benchmark puts in its JSON.
std::string strict_json(std::string_view text) {
  constexpr int deepest = 32;
  std::string strict;
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\\') strict += text[i++];
      in_string = c != '"';
    } else if (text.substr(i).starts_with("NaN") || text.substr(i).starts_with("Infinity")) {
      if (strict.ends_with('-')) strict.pop_back();
      strict += "null";
      i += c == 'N' ? 2 : 7;
      continue;
    } else {
      in_string = c == '"';
      depth += c == '[' || c == '{' ? 1 : c == ']' || c == '}' ? -1 : 0;
      if (depth > deepest)
        throw std::invalid_argument(fmt::format("it is nested more than {} deep", deepest));
    }
    if (i < text.size()) strict += text[i];
  }
  return strict;
}

void set_medians(CellRecord& cell) {
  for (Measurement& measurement : cell.measurements) measurement.value = median_of(measurement.samples);
}

// Google Benchmark

void add_sample(CellRecord& cell, const Metric& metric, double sample) {
  auto found = std::ranges::find(cell.measurements, metric, &Measurement::metric);
  if (found == cell.measurements.end()) found = cell.measurements.insert(found, {metric});
  found->samples.push_back(sample);
}

void add_repetition(CellRecord& cell, const json& row, const ImportOptions& options) {
  static const std::set<std::string> bookkeeping{"family_index", "per_family_instance_index",
                                                 "repetitions",  "repetition_index",
                                                 "threads",      "iterations"};
  const std::string unit = row.value("time_unit", "ns");
  const std::optional<double> nanoseconds = nanoseconds_in(unit);
  if (!nanoseconds)
    throw std::invalid_argument(fmt::format("{} has the unknown time_unit '{}'", cell.name, unit));
  if (!row.at("real_time").is_number())
    throw std::invalid_argument(cell.name + " has no number for real_time");
  for (const auto& [key, value] : row.items()) {
    if (!value.is_number() || bookkeeping.contains(key)) continue;
    if (key == "real_time" || key == "cpu_time") {
      add_sample(cell, {.name = key, .unit = "ns", .aspect = Aspect::speed},
                 value.get<double>() * *nanoseconds);
    } else {
      add_sample(cell, imported_metric(key, "", options.better), value.get<double>());
    }
  }
}

/// The repetitions; or when only aggregates were reported, the median, or else the mean.
CellRecord benchmark_cell(const std::string& name, const std::vector<const json*>& rows,
                          const ImportOptions& options) {
  CellRecord cell{.name = name, .conditions = {.threads = rows.front()->value("threads", 1)}};
  for (const char* aggregate : {"", "median", "mean"}) {
    for (const json* row : rows) {
      if (row->value("error_occurred", false)) {
        cell.status = CellStatus::crashed;
        cell.message = row->value("error_message", "");
      } else if (row->value("skipped", false)) {
        cell.status = CellStatus::skipped;
        cell.message = row->value("skip_message", "");
      } else if (row->value("aggregate_name", "") == aggregate) {
        add_repetition(cell, *row, options);
      }
    }
    if (!cell.measurements.empty()) break;
  }
  set_medians(cell);
  return cell;
}

ImportedRun read_google_benchmark(const json& document, const ImportOptions& options) {
  const json context = document.value("context", json::object());
  ImportedRun imported{
      .run = {.started = context.contains("date") ? parse_time(context.value("date", "")) : options.time,
              .commit = context.value("commit", ""),
              .device = context.value("host_name", "")}};
  std::vector<std::string> names;
  std::map<std::string, std::vector<const json*>> rows;
  for (const json& row : document.at("benchmarks")) {
    // Fits of complexity describe a family, and are no measurement.
    if (row.contains("big_o") || row.contains("rms")) continue;
    const std::string name = row.value("run_name", row.at("name").get<std::string>());
    if (!rows.contains(name)) names.push_back(name);
    rows[name].push_back(&row);
  }
  for (const std::string& name : names) imported.cells.push_back(benchmark_cell(name, rows[name], options));
  return imported;
}

// llama-bench

/// Its parameters, less those that are off, so that one added by a later llama-bench keeps a cell's history.
std::map<std::string, std::string> llama_settings(const json& row) {
  static const std::set<std::string> no_setting{"build_commit", "build_number", "cpu_info",      "gpu_info",
                                                "test_time",    "avg_ns",       "stddev_ns",     "avg_ts",
                                                "stddev_ts",    "model_size",   "model_n_params"};
  std::map<std::string, std::string> settings;
  for (const auto& [key, value] : row.items()) {
    if (no_setting.contains(key) || value.is_structured() || value == 0 || value == false || value == "")
      continue;
    settings[key] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  settings["model_filename"] = std::filesystem::path(row.at("model_filename").get<std::string>()).filename();
  return settings;
}

int count_of(const json& value) {
  const auto number = value.get<double>();
  if (number < 0 || number > 1e9 || number != std::trunc(number))
    throw std::invalid_argument(fmt::format("{} is not a count of tokens or threads", number));
  return static_cast<int>(number);
}

CellRecord llama_cell(const json& row) {
  const int prompt = count_of(row.at("n_prompt"));
  const int generated = count_of(row.at("n_gen"));
  const int depth = count_of(row.value("n_depth", json(0)));
  CellRecord cell{.settings = llama_settings(row),
                  .conditions = {.threads = count_of(row.value("n_threads", json(0)))}};
  cell.name = fmt::format(
      "llama.cpp/{}/{}{}{}{}/t{}", std::filesystem::path(cell.settings["model_filename"]).stem().string(),
      prompt > 0 ? fmt::format("pp{}", prompt) : "", prompt > 0 && generated > 0 ? "+" : "",
      generated > 0 ? fmt::format("tg{}", generated) : "", depth > 0 ? fmt::format("@d{}", depth) : "",
      cell.conditions.threads);
  const char* metric = generated == 0 ? "prefill_tok_s" : prompt == 0 ? "decode_tok_s" : "overall_tok_s";
  std::vector<double> samples = row.value("samples_ts", std::vector<double>());
  if (samples.empty()) samples.push_back(row.at("avg_ts"));
  cell.measurements.push_back({imported_metric(metric, "tok/s", {}), median_of(samples), samples});
  return cell;
}

/// Adds to names that are alike the settings in which their cells differ.
void tell_apart(std::vector<CellRecord>& cells) {
  std::map<std::string, std::vector<CellRecord*>> by_name;
  for (CellRecord& cell : cells) by_name[cell.name].push_back(&cell);
  for (const auto& [name, alike] : by_name) {
    std::map<std::pair<std::string, std::string>, std::size_t> holders;
    for (const CellRecord* cell : alike) {
      for (const auto& setting : cell->settings) ++holders[setting];
    }
    for (CellRecord* cell : alike) {
      for (const auto& setting : cell->settings) {
        if (holders[setting] < alike.size())
          cell->name += fmt::format("/{}={}", setting.first, setting.second);
      }
    }
  }
}

/// A new run begins with each build or machine, and whenever a test is repeated.
std::vector<ImportedRun> read_llama_bench(const json& rows, const ImportOptions& options) {
  std::vector<ImportedRun> runs;
  std::set<std::string> seen;
  for (const json& row : rows) {
    if (!row.contains("avg_ts")) {
      throw std::invalid_argument(
          "it is JSON, but has neither Google Benchmark's \"benchmarks\" nor llama-bench's \"avg_ts\"");
    }
    const std::string gpu = row.value("gpu_info", "");
    const RunRecord run{
        .started = row.contains("test_time") ? parse_time(row.value("test_time", "")) : options.time,
        .commit = row.value("build_commit", ""),
        .device = row.value("cpu_info", "") + (gpu.empty() ? "" : ", " + gpu)};
    CellRecord cell = llama_cell(row);
    if (runs.empty() || run.commit != runs.back().run.commit || run.device != runs.back().run.device ||
        seen.contains(cell.identity())) {
      runs.push_back({run, {}});
      seen.clear();
    }
    seen.insert(cell.identity());
    runs.back().cells.push_back(std::move(cell));
  }
  for (ImportedRun& imported : runs) tell_apart(imported.cells);
  return runs;
}

}  // namespace

std::vector<ImportedRun> read_json_results(std::string_view text, const ImportOptions& options) try {
  std::vector<ImportedRun> runs;
  json llama_rows = json::array();
  // JSON Lines, and the output of several runs appended to one file, are several documents in a row.
  std::istringstream stream(strict_json(text));
  for (json document; !(stream >> std::ws).eof();) {
    stream >> document;
    if (document.contains("benchmarks")) {
      runs.push_back(read_google_benchmark(document, options));
    } else if (document.is_array()) {
      llama_rows.insert(llama_rows.end(), document.begin(), document.end());
    } else {
      llama_rows.push_back(document);
    }
  }
  std::ranges::move(read_llama_bench(llama_rows, options), std::back_inserter(runs));
  return runs;
} catch (const json::exception& error) {
  const std::string_view message = error.what();
  throw std::invalid_argument(fmt::format("bad JSON: {:.300}", message.substr(message.find("] ") + 2)));
}

}  // namespace assay
