#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <memory>
#include <sstream>

#include "assay/harness/cli/matrix/commands.h"
#include "assay/harness/cli/matrix/reproduction.h"
#include "assay/harness/run/diagnosis.h"
#include "assay/results/json.h"
#include "assay/results/store/store.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"
#include "assay/runtime/spelling.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

struct ShowFlags {
  std::string run;
  std::string cell;
  std::string database = "assay.db";
  bool json = false;
};

/// The cell of that name, or else the only one whose name holds it.
CellRecord find_cell(const std::vector<CellRecord>& cells, const std::string& wanted) {
  std::vector<std::string> names;
  std::vector<std::string> partial;
  for (const CellRecord& cell : cells) {
    if (cell.name == wanted) return cell;
    names.push_back(printable(cell.name));
    if (cell.name.find(wanted) != std::string::npos) partial.push_back(cell.name);
  }
  if (partial.size() == 1) return find_cell(cells, partial[0]);
  if (partial.empty())
    throw InputError("the run has no cell named {}{}", wanted, did_you_mean(wanted, names));
  std::ranges::transform(partial, partial.begin(), printable);
  throw InputError("{} could be any of:\n  {}", wanted, fmt::join(partial, "\n  "));
}

void print_section(const Table& table) {
  if (!table.empty()) fmt::print("\n{}", table.text());
}

void print_measurements(const CellRecord& cell) {
  Table table({{"Metric"}, {"Value", Align::right}, {"Samples"}});
  for (const auto& [metric, value, samples] : cell.measurements) {
    std::string spread;
    if (samples.size() > 1) {
      const auto [least, most] = std::ranges::minmax(samples);
      spread = fmt::format("{}, from {} to {}", samples.size(), format_value(least, metric.unit),
                           format_value(most, metric.unit));
    }
    table.add({metric.name, format_value(value, metric.unit), spread});
  }
  print_section(table);
}

void print_stages(const CellRecord& cell, const Diagnosis& diagnosis) {
  Table table({{"Stage"},
               {"Time", Align::right},
               {"Peak (VmHWM)", Align::right},
               {"Anonymous (sampled)", Align::right},
               {"File-backed (sampled)", Align::right}});
  for (const auto& [name, seconds, peak] : cell.stages) {
    const auto parts = diagnosis.memory.find(name);
    const bool known = parts != diagnosis.memory.end();
    table.add({name, format_value(seconds, "s"), format_bytes(peak),
               known ? format_bytes(parts->second.anonymous) : "",
               known ? format_bytes(parts->second.file_backed) : ""});
  }
  print_section(table);
}

/// Each row is the highest reading of its stretch of the trace.
void print_trace(const std::vector<TracePoint>& trace) {
  constexpr std::size_t rows = 16;
  constexpr std::uint64_t bar_width = 40;
  if (trace.empty()) return;
  const std::uint64_t top = std::ranges::max(trace, {}, &TracePoint::total_bytes).total_bytes + 1;
  const std::size_t stretch = (trace.size() + rows - 1) / rows;
  Table table({{"After", Align::right}, {"Resident", Align::right}, {"# anonymous, + file-backed"}});
  for (std::size_t first = 0; first < trace.size(); first += stretch) {
    const std::span points = std::span(trace).subspan(first, std::min(stretch, trace.size() - first));
    const auto [seconds, total, anonymous] = std::ranges::max(points, {}, &TracePoint::total_bytes);
    std::string bar(bar_width * std::min(anonymous, total) / top, '#');
    bar.resize(bar_width * total / top, '+');
    table.add({format_value(seconds, "s"), format_bytes(total), bar});
  }
  print_section(table);
}

void print_block_errors(const Diagnosis& diagnosis) {
  Table table({{"Block"}, {"Error against the float model", Align::right}});
  for (const auto& [block, error] : diagnosis.block_errors) table.add({block, format_value(error, "ratio")});
  print_section(table);
}

void print_climates(const std::vector<Climate>& climates) {
  const auto value = [](double number, const char* unit) {
    return std::isnan(number) ? "" : format_value(number, unit);
  };
  Table table({{"After"},
               {"Temperature", Align::right},
               {"Clock", Align::right},
               {"Governor"},
               {"Battery"},
               {"Throttled"}});
  int samples = 0;
  for (const Climate& climate : climates) {
    table.add({climate.sustained ? "sustained decode" : fmt::format("sample {}", ++samples),
               value(climate.celsius, "C"), value(climate.clock_hz / 1e6, "MHz"), climate.governor,
               value(climate.battery_percent / 100, "ratio") + " " + climate.battery_status,
               climate.repeated    ? "yes, so repeated"
               : climate.throttled ? "yes"
                                   : ""});
  }
  print_section(table);
}

void print_field(std::string_view label, std::string_view value) {
  if (!value.empty()) fmt::print("{:<11}{}\n", label, printable(value));
}

void print_cell(const RunRecord& run, const CellRecord& cell) {
  const Diagnosis diagnosis = diagnosis_of(cell);
  std::string resolved;
  for (const auto& [key, value] : diagnosis.resolved) resolved += fmt::format("{}={} ", key, value);

  print_field("Cell", cell.name);
  print_field("Status",
              fmt::format("{}{}{}", to_string(cell.status), cell.stage.empty() ? "" : " in ", cell.stage));
  print_field("Why", cell.message);
  print_field("Run", fmt::format("{} of {}, {} UTC", short_id(run.id), run.matrix, format_time(run.started)));
  print_field("Commit", short_id(run.commit) + (run.uncommitted.empty() ? "" : " with uncommitted changes"));
  print_field("Device", cell.conditions.device);
  print_field("Emulator", cell.conditions.emulator);
  print_field("System", cell.conditions.os);
  print_field("Method", cell.conditions.method);
  print_field("Cores", fmt::to_string(fmt::join(diagnosis.cores, " ")));
  print_field("Resolved", resolved);
  if (!cell.conditions.reference.empty()) {
    print_field("Reference", short_id(cell.conditions.reference) + " " + diagnosis.reference_origin);
  }
  print_measurements(cell);
  print_stages(cell, diagnosis);
  print_climates(diagnosis.climates);
  print_trace(cell.trace);
  print_block_errors(diagnosis);

  if (!cell.log.empty()) fmt::print("\nLog\n");
  std::istringstream log(cell.log);
  for (std::string line; std::getline(log, line);) fmt::print("  {}\n", printable(line));
  if (run.kind == RunKind::import) return;
  fmt::print("\n");
  print_field("Reproduce", run_command_for(run, cell));
  print_field("Export", export_command_for(cell));
}

Json cell_json(const RunRecord& run, const CellRecord& cell) {
  Json shown{{"run", run.id},
             {"cell", cell.name},
             {"status", to_string(cell.status)},
             {"stage", cell.stage},
             {"message", cell.message},
             {"device", cell.conditions.device},
             {"emulator", cell.conditions.emulator},
             {"method", cell.conditions.method},
             {"settings", cell.settings},
             {"metrics", Json::object()},
             {"stages", Json::array()},
             {"trace", Json::array()}};
  for (const auto& [metric, value, samples] : cell.measurements) {
    shown["metrics"][metric.name] = {{"value", value}, {"unit", metric.unit}, {"samples", samples}};
  }
  for (const auto& [name, seconds, peak] : cell.stages) {
    shown["stages"].push_back({{"name", name}, {"seconds", seconds}, {"peak_bytes", peak}});
  }
  for (const auto& [seconds, total, anonymous] : cell.trace) {
    shown["trace"].push_back({{"seconds", seconds}, {"total_bytes", total}, {"anonymous_bytes", anonymous}});
  }
  shown["diagnosis"] = Json::parse(to_json(diagnosis_of(cell)));
  shown["log"] = cell.log;
  shown["reproduce"] = run_command_for(run, cell);
  shown["export"] = export_command_for(cell);
  return shown;
}

Exit show(const ShowFlags& flags) {
  const Store store(flags.database, Store::Open::existing);
  const RunRecord run = store.find_run(flags.run);
  const CellRecord cell = find_cell(store.cells(run.id), flags.cell);
  if (flags.json) {
    fmt::print("{}\n", json_text(cell_json(run, cell), 2));
  } else {
    print_cell(run, cell);
  }
  return Exit::success;
}

}  // namespace

Command show_command() {
  const auto flags = std::make_shared<ShowFlags>();
  return {.name = "show",
          .summary = "Show one cell's stages, memory trace and log, and how to reproduce it",
          .example = "assay show latest xnnpack/8da4w/g32/kv8/fp32",
          .options = {{"RUN", &flags->run, "latest, latest~1, or the start of a run's id or commit", true},
                      {"CELL", &flags->cell, "A cell's name, or a part that only one name has", true},
                      {"--db", &flags->database, "The results database"},
                      {"--json", &flags->json, "Print JSON"}},
          .run = [flags] { return show(*flags); }};
}

}  // namespace assay
